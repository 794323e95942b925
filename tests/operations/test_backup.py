"""A backup takes everything, at one moment, and gives the same answers in another home."""

import json
import os
import shutil
import tarfile
import threading
import tracemalloc
from pathlib import Path

import msgspec
import pytest

import namzu_store
from namzu_store import DamagedDataError, InvalidInputError, TenantIsolationError, transfer
from namzu_store.log import bundles, locks
from namzu_store.log.snapshot import Snapshot
from namzu_store.log.spool import Spool
from tests.format_checker import check_home
from tests.support import answers, chat, contents, files_of, on_disk, python, run, sample, say


@pytest.fixture
def there(tmp_path):
    with namzu_store.open(tmp_path / "there") as opened:
        yield opened


def bring(store, **how):
    report = transfer.import_history(store, "bundle", "all.tgz", **how)
    return report.added, report.updated, report.unchanged, [p.detail for p in report.unreadable]


def told(store):
    """All answers, but for where a cold session's bundle lies."""
    found = msgspec.to_builtins(answers(store, ["hello", "walrus"]))
    for session in store.sessions(None, children=True, archived=True):
        if session.bundle:
            found = json.loads(json.dumps(found).replace(session.bundle, "its bundle"))
        else:
            found[session.id] = store.messages(session.id, intact=True)
    return json.loads(json.dumps(found))


def with_a_child(view, prompt="hello"):
    with view.create_session("/work") as parent, parent.turn(prompt) as turn:
        turn.checkpoint({"step": 1})
        with turn.spawn("child") as child:
            child.add_message("from the child")
    return parent.id, child.id


def test_an_empty_home_gives_the_same_answers_without_the_cold_folder(
    store, home, there, nasty_family
):
    acme = store.for_tenant("acme")
    (home / "store/settings.toml").write_text("[prices.own]\ninput = 1\noutput = 2\n")
    with (
        acme.create_session("/work", thread="t") as session,
        session.turn("a", model="own") as turn,
    ):
        turn.add_usage(prompt_tokens=1000)
        turn.pause("wait", request={"question": "ok?"})
    note = acme.memory.create("walrus", "a note", project="/work")
    store.memory.create("only a note", "text", project="/no/sessions")
    cold, child = with_a_child(acme, "frozen walrus")
    for session_id in (cold, child, nasty_family):
        store.annotate(session_id, "thumbs", "up")
    store.archive.put(child, "cold"), store.archive.put(cold, "cold")
    files = store.files(nasty_family)
    sdk_files = [files.log.with_suffix("") / "tasks/1.json", files.log.parent / "memory/a.md"]
    for path in (*sdk_files, files.log.parent / "worktrees/w/file"):
        path.parent.mkdir(parents=True)
        path.write_text("{}")

    report = store.backup("all.tgz")
    assert (report.sessions, report.cold, report.problems) == (5, 2, [])
    assert os.stat("all.tgz").st_mode & 0o777 == 0o600
    assert not [n for n in bundles.unpack("all.tgz", None) if "notices" in n or "worktrees" in n]
    os.rename("cold", "gone")
    assert bring(there, dry_run=True) == (5, 0, 0, []) and not os.path.exists(there.home)
    assert bring(there) == (5, 0, 0, [])
    assert told(there) == told(store) and there.verify() == []
    assert there.for_tenant("acme").memory.get(note.id) == note
    for path in (*sdk_files, home / "identity.json"):
        assert Path(there.home, path.relative_to(home)).read_bytes() == path.read_bytes()
    before = files_of(there.home)
    assert bring(there) == (0, 0, 5, []) and files_of(there.home) == before

    os.rename("gone", "cold")
    for one in (store, there):
        one.archive.restore(cold), one.archive.restore(child)
    assert told(there) == told(store) and os.listdir(f"{there.home}/store/cold") == []
    check_home(Path(there.home))


def test_a_copy_deletes_its_own_bundle_and_leaves_the_first_homes(store, there):
    bundle = store.archive.put(session_id := chat(store), "cold")
    store.backup("all.tgz"), bring(there)
    own = there.get(session_id).bundle
    assert there.backup("again.tgz").problems == []
    there.delete(session_id)
    assert os.path.exists(bundle) and not os.path.exists(own)


@pytest.mark.parametrize("kind", ["missing_bundle", "bad_bundle"])
def test_a_lost_bundle_is_reported(store, home, there, kind, caplog):
    bundle = Path(store.archive.put(session_id := chat(store), "cold"))
    bundle.unlink() if kind == "missing_bundle" else bundle.write_text("other")
    assert [problem.kind for problem in store.backup("all.tgz").problems] == [kind]
    assert bundle.name in caplog.text
    assert bundle.name in run(home, "backup", "all.tgz", code=1).stderr
    assert len(bring(there)[3]) == (kind == "missing_bundle")
    assert there.get(session_id).cost == 0.5 and [p.kind for p in there.verify()] == [kind]


def test_damaged_logs_come_back_as_they_are(reader, home, there):
    logs = [reader.files(chat(reader)).log for _ in range(3)]
    (
        reader.memory.create("walrus", "text", project="/work"),
        reader.memory.create("b", "text", project="/work"),
    )
    logs.append(logs[0].parent / "store/project.jsonl")
    changes = [(b"hello", b"Hello"), None, None, (b"walrus", b"Walrus")]
    for log, change in zip(logs, changes, strict=True):
        log.write_bytes(log.read_bytes().replace(*change) if change else log.read_bytes()[:-9])
    logs[2].write_bytes(b"")
    assert reader.backup("all.tgz").problems == [] and bring(there) == (3, 0, 0, [])
    assert there.verify() == reader.verify() != []
    for log in logs:
        assert Path(there.home, log.relative_to(home)).read_bytes() == log.read_bytes()


def test_what_is_no_plain_file_is_reported_and_costs_only_itself(reader):
    os.mkfifo(reader.files(chat(reader)).log.with_suffix("") / "pipe")
    report = reader.backup("all.tgz")
    assert report.sessions == 1 and [p.log_path[-5:] for p in report.problems] == ["/pipe"]


def test_a_deleted_import_stays_deleted(store, there):
    source = sample("other-agents/codex", "codex")
    transfer.import_history(store, "codex", source, remember=True)
    store.delete(store.sessions()[0].id)
    store.backup("all.tgz"), bring(there)
    assert transfer.import_history(there, "codex", source).deleted == 1
    assert transfer.remembered_sources(there) == transfer.remembered_sources(store)


def test_a_home_that_has_data_only_gains(store, there):
    grown, frozen, lost = (chat(store) for _ in range(3))
    store.memory.create("first", "text", project="/work")
    store.archive.put(lost, "cold")
    store.backup("all.tgz"), bring(there)
    with store.resume(grown) as session:
        session.add_message("more")
    store.memory.create("second", "text", project="/work")
    store.annotate(frozen, "thumbs", "up")
    store.archive.put(frozen, "cold"), store.backup("all.tgz")
    os.remove(there.get(lost).bundle)
    own = chat(there)
    assert bring(there) == (0, 3, 0, []) and there.verify() == []
    assert contents(there.messages(grown))[-1] == "more" and there.get(own)
    assert there.sql("select value from annotations") == store.sql("select value from annotations")

    store.memory.create("third", "text", project="/work"), store.backup("all.tgz")
    there.memory.create("its own", "text", project="/work")
    assert bring(there) == bring(there) == (0, 0, 3, [])
    titles = sorted(row["title"] for row in there.sql("select title from notes"))
    assert titles == ["first", "its own", "second", "third"]


def test_a_tenant_can_neither_take_a_backup_nor_import_one(store, home, there):
    chat(store.for_tenant("acme")), store.backup("all.tgz")
    assert not hasattr(store.for_tenant("acme"), "backup")
    run(home, "--tenant", "acme", "backup", "theirs.tgz", code=2)
    with pytest.raises(TenantIsolationError, match="only the home's owner"):
        bring(there.for_tenant("acme"))
    assert not os.path.exists(there.home)


@pytest.mark.parametrize(
    "names",
    [
        ["store/settings.toml"],
        ["projects/p/store/project.jsonl"],
        ["projects/p/project.json", "backup.json"],
        *(
            ["backup.json", name]
            for name in ("config.yaml", "store/intent.json", "projects/p/../x")
        ),
    ],
)
def test_a_bundle_with_files_that_no_backup_has_writes_nothing(there, names):
    members = [(name, 2, iter([b"{}"])) for name in names]
    Path("all.tgz").write_bytes(b"".join(bundles.pack_members(members)))
    with pytest.raises(DamagedDataError, match="is not a file of"):
        bring(there)
    assert not os.path.exists(there.home)


def test_a_backup_goes_to_a_file_outside_the_home(store, home, tmp_path):
    chat(store)
    for target in (tmp_path, home / "all.tgz"):
        with pytest.raises(InvalidInputError):
            store.backup(target)
    with pytest.raises(namzu_store.StorageError, match="nowhere"):
        store.backup("nowhere/all.tgz")


def test_what_changes_between_the_passes_is_taken_whole(store, there, monkeypatch):
    gone, _ = with_a_child(store, "forget me")
    frozen, _ = with_a_child(store)
    thawed, grown = chat(store), chat(store)
    chat(store, cwd="/old"), store.archive.put(thawed, "cold")
    changes = [
        lambda: store.delete(gone, subtree=True),
        lambda: store.archive.put(frozen, "cold"),
        lambda: store.archive.restore(thawed),
        lambda: store.projects.move("/old", "/new"),
        lambda: store.delegation.broadcast(grown, ["a", "b"], expected_version=0),
        lambda: store.annotate(grown, "thumbs", "up"),
    ]
    take = Snapshot.take

    def take_and_change(snapshot, name):
        take(snapshot, name)
        if changes:
            changes.pop(0)()

    monkeypatch.setattr(Snapshot, "take", take_and_change)
    assert store.backup("all.tgz").problems == [] and not changes
    bring(there)
    assert told(there) == told(store) and not on_disk(there.home, "forget me")


def test_chats_go_on_during_every_pass_and_the_last_copies_only_what_is_new(
    store, home, there, monkeypatch
):
    session_id, copy, held = chat(store, "x" * (3 << 20)), Spool.copy, []

    def write():
        with namzu_store.open(home) as other, other.resume(session_id) as session:
            session.add_message(say("meanwhile"))
            other.create_session("/work").close()

    def copy_and_write(spool, path, earlier, **how):
        copied = copy(spool, path, earlier, **how)
        if path.endswith(f"{session_id}.jsonl"):
            assert earlier is None or copied.pieces[:-1] == earlier.pieces
            held.append(locks.is_held(f"{home}/store/places"))
            (thread := threading.Thread(target=write, daemon=True)).start()
            thread.join(60)
            assert not thread.is_alive()
        return copied

    monkeypatch.setattr(Spool, "copy", copy_and_write)
    store.backup("all.tgz"), bring(there)
    assert held == [False] * (len(held) - 1) + [True]
    assert there.messages(session_id) == store.messages(session_id)[:-1]


def test_a_checkpoint_that_is_pruned_during_the_copy_is_not_missed(store, there, monkeypatch):
    session_id, _ = with_a_child(store)
    copy = Spool.copy

    def copy_and_prune(spool, path, earlier, **how):
        copied = copy(spool, path, earlier, **how)
        if path.endswith(f"{session_id}.jsonl"):
            with store.resume(session_id) as session:
                session.prune_checkpoints(keep=0)
        return copied

    monkeypatch.setattr("namzu_store.operations.backup._PASSES", 0)
    monkeypatch.setattr(Spool, "copy", copy_and_prune)
    store.backup("all.tgz"), bring(there)
    assert there.replay.checkpoints(session_id) == []


def test_a_large_file_is_never_in_memory(reader):
    with open(reader.files(chat(reader)).log.with_suffix("") / "large", "wb") as file:
        file.truncate(64 << 20)
    tracemalloc.start()
    try:
        reader.backup("all.tgz")
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    with tarfile.open("all.tgz") as archive:
        assert max(member.size for member in archive) == 64 << 20


AT_WORK = """
view = store.for_tenant(sys.argv[2])
while True:
    with view.create_session("/work") as session, session.turn("go") as turn:
        turn.checkpoint()
        with turn.spawn("child") as child:
            child.add_message("below")
    view.delegation.broadcast(session.id, ["a", "b"], expected_version=0)
    view.delete(session.id, subtree=True)
    with view.create_session("/work") as session:
        session.add_message("kept")
    view.annotate(session.id, "thumbs", "up")
    view.archive.put(session.id, "cold")
    os.write(int(sys.argv[3]), session.id.encode() + b"\\n")
"""


@pytest.mark.slow
def test_backups_beside_other_processes_hold_all_that_was_acknowledged(reader, home):
    out, into = os.pipe()
    workers = [python(AT_WORK, home, name, into, pass_fds=[into]) for name in "ab"]
    os.close(into)
    acknowledged = set()
    try:
        for _ in range(8):
            acknowledged.update(os.read(out, 37 * 1000).decode().split())
            assert acknowledged and reader.backup("all.tgz").problems == []
            with namzu_store.open("there") as there:
                assert bring(there)[3] == []
                assert {p.kind for p in there.verify()} <= {"no_project_file", "torn_tail"}
                sessions = {s.id: s for s in there.sessions(None, children=True, archived=True)}
                assert all(sessions[key].bundle for key in acknowledged)
                for session in sessions.values():
                    assert session.parent_id in (None, *sessions)
                    assert len(there.children(session.id)) in (0, 1, 3)
            shutil.rmtree("there")
    finally:
        for worker in workers:
            worker.kill(), worker.communicate()
        os.close(out)


def test_a_backup_never_takes_the_place_of_a_cold_sessions_bundle(store, tmp_path):
    bundle = store.archive.put(id := chat(store), tmp_path / "cold")
    with pytest.raises(InvalidInputError, match=f"bundle of session {id}"):
        store.backup(bundle)
    assert store.verify() == []


def test_an_old_backup_does_not_bring_back_a_deleted_note(store, home):
    note = store.memory.create("title", "zebrafish")
    store.backup("old.tar.gz")
    store.memory.delete(note.id)
    transfer.import_history(store, "bundle", "old.tar.gz")
    assert store.memory.get(note.id) is None and on_disk(home, "zebrafish") == []
