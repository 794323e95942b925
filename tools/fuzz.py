"""python -m tools.fuzz [ROUNDS]: bad bytes for the log reader, the importers and search."""

import json
import random
import shutil
import sys
import tempfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import namzu_store
from namzu_store import NamzuError, transfer
from namzu_store.format import chain
from tests.format_checker import check_home
from tests.logs import Log
from tests.transcripts import Claude, Codex, write

KEPT_HOME = Path(__file__).parents[1] / "tests/compatibility/1/home"
_ODD = [
    None,
    True,
    -1,
    0,
    1.5,
    2**70,
    "",
    "x",
    "\ud83d",
    "\0",
    "../..",
    [],
    [None],
    [[]],
    {},
    {"type": []},
    "9" * 50,
]
_SYNTAX = [
    *"\"*()^-+:{}[]\\' \0,.%_",
    "AND",
    "OR",
    "NOT",
    "NEAR",
    "word",
    "数",
    "é",
    "\ud83d",
    "\u0301",
    "😀",
    "İ",
    "ß",
]


def _kept_logs():
    return sorted(log for log in KEPT_HOME.rglob("*.jsonl") if log.name != "project.jsonl")


def every_byte(replacements, rng):
    """Change each byte of each line but the last. The chain must notice every time."""
    log, tried = max(_kept_logs(), key=lambda path: path.stat().st_size), 0
    lines, head = log.read_bytes().splitlines(keepends=True), chain.START
    for number, line in enumerate(lines[:-1]):
        for place in range(len(line)):
            for step in rng.sample(range(1, 256), replacements):
                changed = line[:place] + bytes([(line[place] + step) % 256]) + line[place + 1 :]
                read = BytesIO(changed + lines[number + 1]).readlines()
                assert chain.check(read, head, log.stem, scrub=False).damage, (number, place, step)
                tried += 1
        head = chain.check([line], head, log.stem, scrub=False).head
    return tried


def _bent(value, rng):
    """JSON with one part swapped for something of the wrong kind."""
    if isinstance(value, str) and value.startswith('{"') and rng.random() < 0.9:
        return json.dumps(_bent(json.loads(value), rng))
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice(_ODD)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[key] = _bent(value[key], rng)
    return copy


def _mangled(data, rng):
    for _ in range(rng.randrange(1, 4)):
        start = rng.randrange(len(data) + 1)
        filler = rng.choice(
            [b"", b"\n", b"\0" * 40, rng.randbytes(5), data[rng.randrange(len(data) + 1) :][:400]]
        )
        data = data[:start] + filler + data[start + rng.choice([0, 1, 300]) :]
    return data


def _ask_everything(store, id):
    calls = [store.get, store.drill, store.tree, store.messages, store.replay.checkpoints]
    calls += [store.replay.completed_tools, store.replay.pending_decisions, store.replay.fork]
    calls += [lambda id: store.messages(id, last=2), lambda id: list(store.transcript(id))]
    calls += [lambda id: list(transfer.export_text(store, id, "html")), store.repair]
    calls += [
        lambda id: store.resume(id).close(),
        lambda id: store.archive.put(id, f"{store.home}/cold"),
    ]
    store.sync(), store.search("a*"), store.stats("tool"), store.sessions(children=True)
    for call in [*calls, lambda id: store.delete(id, subtree=True)]:
        try:
            call(id)
        except namzu_store.StorageError:
            raise
        except NamzuError:
            pass
    assert "index_mismatch" not in {problem.kind for problem in store.verify()}


def logs(folder, rounds, rng):
    """Mangled bytes, and well-chained records with wrong payloads. Only our own errors may come."""
    for _ in range(rounds):
        shutil.rmtree(folder, ignore_errors=True)
        source = rng.choice(_kept_logs())
        log = Log(folder, id=source.stem)
        if rng.random() < 0.3:
            log.path.write_bytes(_mangled(source.read_bytes(), rng))
        else:
            log.path.write_bytes(b"")
            log.prev, log.seq, log.size = None, 0, 0
            for record in map(json.loads, source.read_bytes().splitlines()):
                payload = {
                    k: v
                    for k, v in record.items()
                    if k not in ("v", "seq", "prev", "gen", "sessionId", "type")
                }
                bent = _bent(payload, rng) if rng.random() < 0.3 else payload
                log.add(record["type"], **(bent if isinstance(bent, dict) else payload))
        with namzu_store.open(folder, durability="process") as store:
            _ask_everything(store, log.id)
    return rounds


def _legacy(folder):
    session = folder / "projects/prj_1/sessions/ses_1"
    said = [{"role": "user", "content": "a", "timestamp": 1}, {"role": "tool", "toolCallId": "c"}]
    actor, usage = {"kind": "user", "userId": "u"}, {"totalTokens": 1}
    return {
        folder / "projects/prj_1/project.json": [{"tenantId": "t", "name": "n", "config": {"maxDelegationDepth": 1}, "rootPath": "/r"}],
        folder / "memory/index.json": [[{"id": "m", "title": "t", "tags": ["x"], "createdAt": 5}]],
        folder / "memory/content/m.json": [{"content": "c", "format": "text"}],
        session / "session.json": [{"topicId": "x", "currentActor": actor, "previousActors": [actor], "status": "locked"}],
        session / "messages.jsonl": [{"message": said[0]}, {"recordKind": "replacement", "messages": [{"message": said[0]}]}],
        session / "summary.json": [{"outcome": {"status": "failed"}, "agentSummary": "s", "keyDecisions": [{"summary": "d"}], "deliverables": [{"kind": "file"}]}],
        session / "subsessions/s/subsession.json": [{"childSessionId": "ses_1", "parentSessionId": "p", "kind": "intervention"}],
        session / "runs/r/run.json": [{"status": "completed", "startedAt": 2, "tokenUsage": usage}],
        session / "runs/r/checkpoints/c.json": [{"id": "c", "messages": said, "tokenUsage": usage}],
        session / "runs/r/transcript.jsonl": [{"type": "tool_completed", "toolUseId": "c", "durationMs": 1}],
    }  # fmt: skip


def importers(folder, rounds, rng):
    """Whatever is in the source, the import ends with a report and sound logs."""
    for _ in range(rounds):
        shutil.rmtree(folder, ignore_errors=True)
        source, parent = rng.choice(["claude-code", "codex", "legacy"]), Codex().turn("a")
        files = {
            "claude-code": {folder / "in/p/x.jsonl": Claude().turn("a", cost=1).turn("b").lines},
            "codex": {
                folder / "in/x.jsonl": Codex(9, forked_from_id=parent.id)
                .inherit(parent)
                .turn("b")
                .lines
            },
            "legacy": _legacy(folder / "in"),
        }[source]
        for path, lines in files.items():
            write(path, [_bent(line, rng) if rng.random() < 0.25 else line for line in lines])
            if rng.random() < 0.15:
                path.write_bytes(_mangled(path.read_bytes(), rng))
        with namzu_store.open(folder / "home", durability="process") as store:
            transfer.import_history(store, source, folder / "in")
            assert store.verify() == []
            for session in store.sessions(children=True):
                store.messages(session.id), list(store.transcript(session.id))
        check_home(folder / "home")
    return rounds


def bundles(folder, rounds, rng):
    shutil.rmtree(folder, ignore_errors=True)
    with namzu_store.open(shutil.copytree(KEPT_HOME, folder / "from")) as store:
        transfer.export_bundle(store, None, folder / "bundle")
    whole = (folder / "bundle").read_bytes()
    with namzu_store.open(folder / "to") as store:
        for _ in range(rounds):
            (folder / "bundle").write_bytes(_mangled(whole, rng))
            with suppress(namzu_store.DamagedDataError):
                transfer.import_history(store, "bundle", folder / "bundle")
        assert not [problem for problem in store.verify() if problem.kind == "broken_chain"]
    return rounds


def searches(folder, rounds, rng):
    shutil.rmtree(folder, ignore_errors=True)
    Log(folder).turn("word 数 é İ ß AND NOT")
    with namzu_store.open(folder) as store:
        for _ in range(rounds * 20):
            text = "".join(rng.choices(_SYNTAX, k=rng.randrange(8)))
            for hit in store.search(text, exact=rng.random() < 0.2):
                assert all(0 <= start < end <= len(hit.snippet) for start, end in hit.highlights)
    return rounds * 20


TARGETS = (logs, importers, bundles, searches)

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1500
    print(f"every_byte: {every_byte(32, random.Random(0))}", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        for target in TARGETS:
            print(
                f"{target.__name__}: {target(Path(temporary, 'x'), count, random.Random(1))}",
                flush=True,
            )
