"""A sync reads what changed, and gives what a rebuild would."""

import os
import random
import shutil

import pytest

from namzu_store.index.build import derive
from namzu_store.log import reader as log_reader
from tests import logs as logs_module
from tests.logs import Log, new_id
from tests.support import answers, chat, files_of, rebuilt_answers

WORDS = ["alpha", "beta", "gamma", "数据"]


def grow(rng, log, said):
    word, call = rng.choice(WORDS), f"c{rng.randrange(3)}"
    steps = [
        lambda: said.append(log.start(word)),
        lambda: said.append(log.say(word)),
        lambda: log.say(word, id=rng.choice(said)),
        lambda: log.replace(rng.choice(said), word),
        lambda: log.add("tool_executing", toolUseId=call, toolName="t", input={"q": word}),
        lambda: log.add(
            "tool_completed", toolUseId=call, toolName="t", result=word, isError=rng.random() < 0.5
        ),
        lambda: said.append(log.say(word, "tool", toolCallId=call)),
        lambda: log.add(
            "session_updated", title=word, titleSource=rng.choice(["named", "derived"])
        ),
        lambda: log.say("preview", spill=log.spill({"role": "assistant", "content": word})[0]),
        lambda: log.end(result=word),
    ]
    for _ in range(rng.randrange(1, 5)):
        rng.choice(steps)()


def disturb(rng, home, logs):
    log, said = rng.choice(logs) if logs else (None, [])
    action = rng.choice(
        ["new"] * 2
        + ["grow"] * 8
        + ["tear", "truncate", "rewrite", "move", "copy", "delete", "rename", "spill"]
    )
    if action == "new" or not log.path.exists():
        known = [entry[0] for entry in logs]
        parent = rng.choice(
            [None, new_id(), *(k.id for k in known), *(k for k in known if k.path.exists())]
        )
        reborn = rng.choice([None, None, *(k.id for k in known[:2])])
        logs.append((Log(home, rng.choice("abc"), id=reborn, parent=parent), [new_id()]))
    elif action == "grow":
        grow(rng, log, said)
    elif action == "tear":
        log.write(b'{"v":1,"ty')
    elif action == "truncate":
        os.truncate(log.path, rng.randrange(log.path.stat().st_size + 1))
    elif action == "rewrite":
        log.path.write_bytes(log.path.read_bytes().replace(b"alpha", b"gamma", 1))
    elif action in ("move", "copy"):
        target = Log(home, rng.choice("abc")).folder / log.path.name
        if target != log.path:
            (shutil.move if action == "move" else shutil.copy)(log.path, target)
            log.path = target
    elif action == "delete":
        log.path.unlink()
    elif action == "spill":
        shutil.rmtree(log.path.with_suffix("") / "tool-results", ignore_errors=True)
    else:
        rng.choice(sorted((home / "projects").iterdir())).rename(
            home / "projects" / f"r{rng.randrange(10**9)}"
        )


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))]
)
def test_after_any_change_a_sync_equals_a_rebuild(home, reader, seed, monkeypatch):
    if seed % 3 == 0:  # so that logs are read in many parts, as long ones are
        monkeypatch.setattr(log_reader, "_CHUNK", 700)
        monkeypatch.setattr(derive, "_BYTES_A_MESSAGE", 1500)
    rng = random.Random(seed)
    logs_module.reseed(seed)
    logs = [(Log(home), [new_id()])]
    for _ in range(40):
        disturb(rng, home, logs)
        reader.sync()
        assert answers(reader, WORDS) == rebuilt_answers(home, WORDS)
    assert "index_mismatch" not in {problem.kind for problem in reader.verify()}


def test_sync_reads_only_what_changed_and_writes_no_log(home, reader):
    logs = [Log(home).turn("one") for _ in range(3)]
    before = files_of(home)
    assert reader.sync().files_read == 4
    assert (reader.sync().files_read, files_of(home)) == (0, before)
    size = logs[0].size
    report = logs[0].turn("two") and reader.sync()
    assert (report.files_read, report.bytes_read) == (1, logs[0].size - size)


def test_an_edit_hidden_behind_an_append_is_found(home, reader):
    log = Log(home).turn("apple")
    reader.sync()
    log.path.write_bytes(log.path.read_bytes().replace(b"apple", b"melon"))
    log.turn("more")
    assert [(problem.kind, problem.seq) for problem in reader.sync().problems] == [
        ("broken_chain", 4)
    ]


def test_of_two_copies_of_a_session_the_longer_is_shown(home, reader):
    log = Log(home, "b").turn("one")
    shutil.copytree(home / "projects/b", home / "projects/a")
    reader.sync()
    assert [session.project for session in reader.sessions()] == ["a"]
    log.turn("two")
    (problem,) = reader.sync().problems
    assert (problem.kind, problem.log_path[:10]) == ("duplicate", "projects/a")
    assert f"projects/b/{log.id}" in problem.detail
    assert len(reader.search("one")) == 1 and reader.get(log.id).turns == 2
    assert len(reader.messages(log.id)) == 4
    assert answers(reader, ["one"]) == rebuilt_answers(home, ["one"])


def test_a_log_replaced_by_one_of_the_same_size_and_mtime_is_read_again(home, reader):
    log = Log(home).turn("apple")
    reader.sync()
    before = log.path.stat()
    Log(home, id=log.id).turn("melon")
    os.utime(log.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert log.path.stat().st_size == before.st_size
    reader.sync()
    assert (len(reader.search("apple")), len(reader.search("melon"))) == (0, 1)


@pytest.mark.parametrize("kind", ["note", "thread", "setting", "tenant"])
def test_a_new_session_in_a_project_with_a_log_of_its_own_reads_nothing_else(store, kind):
    view = store.for_tenant("acme") if kind == "tenant" else store
    make = {
        "note": lambda: view.memory.create("a", "b", project="/work"),
        "thread": lambda: view.threads.create("t", "/work"),
        "setting": lambda: view.projects.configure("/work", name="Work"),
        "tenant": lambda: chat(view),
    }
    make[kind]()
    before = len(view.sessions())
    with open(os.open(store.index_path, os.O_PATH), "rb", buffering=0) as file:
        chat(view)
        assert len(view.sessions()) == before + 1
        assert os.path.samestat(os.fstat(file.fileno()), os.stat(store.index_path))
