"""The operations that the power-loss, I/O error and interrupt checks put to the test."""

import gzip
import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import namzu_store
from namzu_store import ExternalRef, transfer
from namzu_store.adapters import Conversation
from namzu_store.format.ids import UUID_PATTERN
from namzu_store.log import bundles

LARGE = "spilled " * 600_000
MAIN, OTHER = ExternalRef("test", "main"), ExternalRef("test", "other")
NEW = ExternalRef("test", "new")
SECRET = "qzx7secret"


def prepare(top):
    """A home with one session that has a child, one that is damaged, and a transcript to import."""
    with namzu_store.open(top / "home") as store:
        with store.create_session("/work", "main", ref=MAIN) as session, session.turn("go") as turn:
            turn.checkpoint()
            turn.spawn("first child").close()
        store.annotate(session.id, "thumbs", "up", message_id=turn.prompt_id)
        with store.create_session("/work", "other", ref=OTHER) as other:
            other.add_message("one")
            other.add_message("two")
    _write_transcript(top, 2)


def _write_transcript(top, count):
    lines = [
        {"type": "user", "uuid": f"u{n}", "cwd": "/work", "timestamp": "2026-01-01T00:00:00Z"}
        | {"message": {"content": f"imported {n}"}}
        for n in range(count)
    ]
    (top / "source.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def _writing(action):
    def run(store, top):
        with store.resume(store.id_for(MAIN)) as session:
            action(session)

    return run


def _spawn(session):
    with session.turn("delegate") as turn:
        turn.spawn("second child").close()


def _going_back(action):
    def run(store, top):
        first, _ = store.transcript(id := store.id_for(OTHER))
        with store.resume(id) as session:
            action(session, first.message_id)

    return run


def _damage(store, top):
    log = store.files(store.id_for(OTHER)).log
    log.write_bytes(log.read_bytes().replace(b'"one"', b'"One"'))


def _tear(store, top):
    with store.files(store.id_for(MAIN)).log.open("ab") as log:
        log.write(b'{"v":1,"ty')


def _tear_annotations(store, top):
    with store.files(store.id_for(MAIN)).log.with_suffix(".annotations").open("ab") as log:
        log.write(b'{"v":1,"ty')


def _archive(store, top):
    store.archive.put(store.id_for(MAIN), top / "cold")


def _import(store, top):
    transfer.import_history(store, "claude-code", top / "source.jsonl")


def _grow_source(store, top):
    _import(store, top)
    _write_transcript(top, 3)


def _outdate_import(store, top):
    with patch("namzu_store.transfer.recording.sessions.REVISION", 1):
        _grow_source(store, top)


def _delete_import(store, top):
    store.delete(store.id_for(ExternalRef("claude-code", "source")))


def _bundle(store, top):
    transfer.export_bundle(store, [store.id_for(OTHER)], top / "bundle")
    store.delete(store.id_for(OTHER))


def _lose_what_was_backed_up(store, top):
    store.archive.put(store.id_for(OTHER), top / "cold")
    store.backup(top / "bundle")
    store.delete(store.id_for(OTHER))


def _bundle_what_came_later(store, top):
    log = store.files(id := store.id_for(OTHER)).log
    earlier = log.read_bytes()
    with store.resume(id) as session:
        session.add_message("three")
    transfer.export_bundle(store, [id], top / "bundle")
    log.write_bytes(earlier)


def _back_up_a_later_note(store, top):
    _make_note(store, top)
    (log,) = top.glob("home/projects/*/store/project.jsonl")
    earlier = log.read_bytes()
    store.memory.create("later note", "text", project="/work")
    store.backup(top / "bundle")
    log.write_bytes(earlier)


def _import_bundle(store, top):
    transfer.import_history(store, "bundle", top / "bundle")


def _leak(store, top):
    with store.resume(store.id_for(MAIN)) as session, session.turn(SECRET) as turn:
        turn.add_message(f"{SECRET} {LARGE}")
        turn.checkpoint({"key": SECRET})


def _leak_and_archive(store, top):
    with store.resume(store.id_for(MAIN)) as session:
        session.rename(SECRET)
    _archive(store, top)


def _redact(store, top):
    # The checks copy the home, and a copy would leave the bundle to the home that made it.
    with patch("namzu_store.log.tombstones.owns_bundle", return_value=True):
        store.redact(SECRET)


def _make_note(store, top):
    store.memory.create("note", SECRET, project="/work")


def _delete_note(store, top):
    store.memory.delete(store.memory.list(project="/work").notes[0].id)


def _spawn_secretly(store, top):
    with store.resume(store.id_for(MAIN)) as session, session.turn("again") as turn:
        turn.spawn(SECRET).close()
        turn.checkpoint()


def _delete_child(store, top):
    store.delete(store.children(store.id_for(MAIN))[-1].id, subtree=True)


def _make_tenant(store, top):
    tenant = store.for_tenant(SECRET)
    with tenant.create_session("/work", "theirs") as session, session.turn("go") as turn:
        turn.spawn("their child").close()
    tenant.memory.create("their note", "text", project="/work")


def _converse(store, top):
    conversation = Conversation(store, "framework", "chat", cwd="/work")

    def plan(change):
        change.remove([entry.value for entry in change.saved()])
        change.save(*change.add(["first" if change.is_new else "second"]))

    conversation.write(plan)


def _main(call, *arguments, **options):
    return lambda store, top: call(store)(store.id_for(MAIN), *arguments, **options)


# name: (what is done before it, or None; the operation)
OPERATIONS = {
    "create": (None, lambda store, top: store.create_session("/new", "made", tags=["t"]).close()),
    "append": (None, _writing(lambda session: session.add_message("appended"))),
    "heal": (_tear, _writing(lambda session: session.add_message("appended"))),
    "spill": (None, _writing(lambda session: session.add_message(LARGE))),
    "checkpoint": (None, _writing(lambda session: session.turn("pause").pause("wait"))),
    "spawn": (None, _writing(_spawn)),
    "handoff": (None, _main(lambda s: s.delegation.handoff, "a", expected_version=0)),
    "broadcast": (None, _main(lambda s: s.delegation.broadcast, ["a", "b"], expected_version=0)),
    "link": (
        None,
        lambda store, top: store.delegation.link(store.id_for(MAIN), store.id_for(OTHER)),
    ),
    "fork": (None, _main(lambda s: s.replay.fork, title="fork")),
    "archive": (None, _archive),
    "restore": (_archive, _main(lambda s: s.archive.restore)),
    "delete": (None, _main(lambda s: s.delete, subtree=True)),
    "move": (None, lambda store, top: store.projects.move("/work", "/moved")),
    "note": (None, lambda store, top: store.memory.create("note", "text", project="/work")),
    "rewind": (None, _going_back(lambda session, first: session.rewind(first))),
    "regenerate": (None, _going_back(lambda session, first: session.regenerate(first).cancel())),
    "start a conversation": (None, _converse),
    "change a conversation": (_converse, _converse),
    "metadata": (None, _writing(lambda session: session.set_metadata({"plan": "pro"}))),
    "annotate": (_tear_annotations, _main(lambda s: s.annotate, "score", 1)),
    "annotate first": (None, lambda store, top: store.annotate(store.id_for(OTHER), "score", 1)),
    "repair": (_damage, lambda store, top: store.repair(store.id_for(OTHER))),
    "thread": (None, lambda store, top: store.create_session("/work", "t", thread="t").close()),
    "reference": (None, lambda store, top: store.get_or_create(NEW, "/work", "new").close()),
    "tenant": (None, lambda store, top: store.for_tenant("a").create_session("/work").close()),
    "import": (None, _import),
    "import more": (_grow_source, _import),
    "import anew": (_outdate_import, _import),
    "delete an import": (_import, _delete_import),
    "import bundle": (_bundle, _import_bundle),
    "import more of a bundle": (_bundle_what_came_later, _import_bundle),
    "backup": (None, lambda store, top: store.backup(top / "backup")),
    "import backup": (_lose_what_was_backed_up, _import_bundle),
    "import more of a backup": (_back_up_a_later_note, _import_bundle),
    "retention": (None, lambda store, top: store.archive.retain(keep_per_project=0, delete=True)),
    "redact": (_leak, _redact),
    "redact a bundle": (_leak_and_archive, _redact),
    "delete a note": (_make_note, _delete_note),
    "delete a child": (_spawn_secretly, _delete_child),
    "delete a tenant": (_make_tenant, lambda store, top: store.delete_tenant(SECRET)),
}
READABLE_COPY = "readable copy: "
ERASING = ("redact", "redact a bundle", "delete a note", "delete a child", "delete a tenant")
SEVERAL_CALLS = {"spawn": "delegate", "checkpoint": "pause"}
"""Operations that first start a turn with this prompt, which may outlast the rest."""


def ask(store):
    """Reads of every kind. With an error in the way they raise, or give the same answer."""
    id = store.id_for(MAIN)
    return [
        store.sessions(children=True),
        store.search("one"),
        store.search("two", exact=True),
        store.tree(id),
        store.annotations(id),
        store.messages(id),
        store.replay.checkpoints(id),
        list(store.transcript(id)),
        store.memory.list(project="/work"),
        store.sql("select count(*) as n from turns"),
        store.stats("model"),
        store.problems(),
    ]


class Trial:
    """An operation with the home before it, ready to be laid out again, and what it must give."""

    def __init__(self, top, name):
        self.top, self.name, self._kept = top, name, top.with_name(f"{top.name}-kept")
        set_up(top, name)
        with namzu_store.open(top / "home") as store:
            self.before = observe(store, name)
        _copy(top, self._kept)
        with namzu_store.open(top / "home") as store:
            self.operate(store)
            self.after = observe(store, name)

    def operate(self, store):
        OPERATIONS[self.name][1](store, self.top)

    def start(self):
        """A store that has been asked something, so that its index must follow."""
        _copy(self._kept, self.top)
        store = namzu_store.open(self.top / "home")
        store.sessions()
        return store

    def check_afterwards(self, store, allowed):
        """The next writer gets in, a second attempt works, and nothing is damaged."""
        next_writer(store)
        seen = observe(store, self.name)
        assert seen in allowed, seen
        if seen == self.before:
            self.operate(store)
            assert observe(store, self.name) == self.after
        assert {problem.kind for problem in store.verify()} <= {"no_project_file"}
        require_erased(self.top, self.name)


def require_erased(top, name):
    """Another process reads the files: closing the index here would drop this one's locks."""
    if name in ERASING:
        found = subprocess.run(["grep", "-rla", SECRET, top], capture_output=True, text=True)
        assert not found.stdout, found.stdout
        for bundle in top.glob("cold/*.tar.gz"):
            assert SECRET.encode() not in gzip.decompress(bundle.read_bytes()), bundle


def _copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, symlinks=True)


def set_up(top, name):
    shutil.rmtree(top, ignore_errors=True)
    Path(top).mkdir()
    prepare(top)
    if before := OPERATIONS[name][0]:
        with namzu_store.open(top / "home") as store:
            before(store, top)
    for file in top.glob("home/index.*"):
        file.unlink()


def observe(store, name=None):
    """What a user would find, without ids and times. Everything that is listed must be readable."""
    found = []
    sessions = store.sessions(None, children=True, archived=True)
    titles = {session.id: session.title for session in sessions}
    for s in sessions:
        said = []
        if s.bundle:
            assert Path(s.bundle).stat().st_size > 100, "a tombstone with no bundle"
        elif not s.damaged:
            said = [str(m["content"])[:20] for m in store.messages(s.id)]
            said = [text for text in said if text != SEVERAL_CALLS.get(name)]
            store.replay.checkpoints(s.id)
        held = s.status if s.status in ("archived", "awaiting_merge", "awaiting_hitl") else None
        place = s.project, titles.get(s.parent_id), s.owner_version, s.tags, s.metadata
        said += [(one.name, one.value) for one in store.annotations(s.id)]
        mark = READABLE_COPY if s.agent == "framework" else ""
        found.append(mark + repr((s.title, *place, held, s.damaged, said)))
        found += ["a framework's state" for _ in store.data(s.id, "framework")] if mark else []
    found += [repr(row) for row in store.sql("select title from notes")]
    found += [repr(row) for row in store.sql("select name, value from annotations")]
    if (backup := Path(store.home).with_name("backup")).exists():
        found += ["a whole backup"] * (bundles.BACKUP in bundles.unpack(str(backup), None))
    return Counter(re.sub(UUID_PATTERN, "id", line) for line in found)


def next_writer(store):
    """Whoever writes next finishes or undoes what a crash left."""
    for session in store.sessions(None, children=True, archived=True):
        if not (session.bundle or session.damaged):
            try:
                store.resume(session.id).close()
            except namzu_store.NotFoundError:
                continue
    store.create_session("/elsewhere", ref=(ref := ExternalRef("test", "next"))).close()
    store.delete(store.id_for(ref))
    store.sync()
