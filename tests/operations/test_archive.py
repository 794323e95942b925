"""Cold storage: archiving, restoring and retention."""

import shutil
from pathlib import Path

import msgspec
import pytest

import namzu_store
from namzu_store import DamagedDataError, RefusedError, SessionBusyError, transfer
from tests.support import chat, files_of, on_disk, run, say


@pytest.fixture
def family(store):
    with (
        store.create_session("/work", tags=["x"]) as session,
        session.turn("go", model="m") as turn,
    ):
        turn.tool_result(turn.tool_call("t"), "zebrafish " * 600_000, is_error=True)
        turn.add_message(say("zebrafish"))
        turn.add_usage(prompt_tokens=7, cost=0.5)
        turn.checkpoint()
        with turn.spawn("child") as child:
            child.add_message("warm")
    return session.id, child.id


def test_a_tombstone_keeps_ancestry_and_totals_and_restoring_gives_the_same_bytes(
    store, home, family, tmp_path
):
    id, child = family
    files, session, turns, stats = (
        files_of(home),
        store.get(id),
        store.turns(id),
        store.stats("tool"),
    )
    bundle = store.archive.put(id, tmp_path / "cold")
    assert on_disk(home, "zebrafish") == [] and store.sessions() == [] and store.problems() == []
    cold = store.get(id)
    assert cold == msgspec.structs.replace(
        session, status="archived", archived=True, bundle=bundle, log_path=cold.log_path
    )
    assert (store.turns(id), store.stats("tool")) == (turns, stats)
    assert [s.id for s in store.ancestry(child)] == [id, child] and store.sessions(
        status="archived"
    ) == [cold]
    assert "cold storage" in run(home, "show", id).stdout
    for refused in (store.resume, store.messages, lambda id: store.archive.put(id, tmp_path)):
        with pytest.raises(RefusedError, match="cold storage"):
            refused(id)
    store.archive.restore(id, shutil.move(bundle, tmp_path / "moved"))
    assert (files_of(home), store.get(id)) == (files, session)


def test_archiving_is_refused_with_no_folder_or_for_a_busy_session(store, home, tmp_path):
    with store.create_session() as session:
        session.turn("go").pause("ask")
        with pytest.raises(SessionBusyError):
            store.archive.put(session.id, tmp_path)
    idle = chat(store)
    before = files_of(home)
    for id, folder, reason in ((session.id, tmp_path, "awaiting_hitl"), (idle, None, "no_folder")):
        with pytest.raises(RefusedError) as error:
            store.archive.put(id, folder)
        assert (error.value.reason, files_of(home)) == (reason, before)


def test_an_altered_bundle_is_not_restored_and_a_deleted_session_takes_its_bundle(store, tmp_path):
    id = chat(store)
    bundle = Path(store.archive.put(id, tmp_path / "cold"))
    bundle.write_bytes(bundle.read_bytes()[:-9])
    with pytest.raises(DamagedDataError, match=bundle.name):
        store.archive.restore(id)
    assert store.delete(id) == [id] and not bundle.exists() and store.get(id) is None


def test_retention_has_a_dry_run_and_is_off_by_default(store, home, tmp_path):
    ids = [chat(store) for _ in range(4)]
    before = files_of(home)
    assert store.archive.retain(tmp_path) == store.archive.retain(tmp_path, idle_for="1h") == []
    assert [s.id for s in store.archive.retain(None, keep_per_project=2, dry_run=True)] == ids[
        1::-1
    ]
    run(home, "prune", "--keep", 3, "--to", "cold", input="n\n", code=1)
    assert files_of(home) == before
    run(home, "prune", "--keep", 3, "--to", "cold", "--yes")
    assert [store.get(id).status for id in ids] == ["archived", "idle", "idle", "idle"]
    with store.resume(ids[1]):
        assert len(store.archive.retain(tmp_path, idle_for="0s")) == 2


def folders_with_no_log(home):
    """What the Namzu SDK's terminal app takes for litter."""
    folders = home.glob("projects/*/????????-????-????-????-????????????")
    return [folder for folder in folders if not folder.with_suffix(".jsonl").exists()]


def test_children_are_never_left_in_a_folder_with_no_log(store, home, family, tmp_path):
    id, child = family
    with store.resume(child), pytest.raises(SessionBusyError):
        store.archive.put(id, tmp_path / "cold")
    store.archive.put(id, tmp_path / "cold")
    with store.resume(child) as session, session.turn("more") as turn:
        (grandchild := turn.spawn("below")).close()
    assert folders_with_no_log(home) == []
    assert [s.id for s in store.ancestry(grandchild.id)] == [id, child, grandchild.id]

    transfer.export_bundle(store, [child], "child.tgz")
    with namzu_store.open(tmp_path / "other") as other:
        assert transfer.import_history(other, "bundle", "child.tgz").added == 2
        assert len(other.tree(child)) == 2 and folders_with_no_log(tmp_path / "other") == []

    store.archive.restore(id)
    store.delegation.unlink(child)
    store.delete(id)
    assert folders_with_no_log(home) == [] and len(store.tree(child)) == 2


def test_only_the_home_that_made_a_bundle_removes_it(home, tmp_path, caplog):
    with namzu_store.open(home) as store:
        id = chat(store)
        bundle = Path(store.archive.put(id, tmp_path / "cold"))
    with namzu_store.open(shutil.copytree(home, tmp_path / "copy")) as copy:
        assert copy.delete(id) == [id] and bundle.exists() and bundle.name in caplog.text
    with namzu_store.open(home.rename(tmp_path / "renamed")) as renamed:
        assert renamed.delete(id) == [id] and not bundle.exists()


def test_verify_notices_a_bundle_that_is_altered_or_missing(store, tmp_path):
    bundle = Path(store.archive.put(chat(store), tmp_path / "cold"))
    found = [store.verify()]
    for harm in (lambda: bundle.write_bytes(b"x"), bundle.unlink, bundle.parent.rmdir):
        harm()
        found.append([problem.kind for problem in store.verify()])
    assert found == [[], ["bad_bundle"], ["missing_bundle"], ["missing_bundle"]]


def test_a_bundle_whose_tombstone_names_no_home_is_never_removed(store, tmp_path, caplog):
    id = chat(store)
    with pytest.MonkeyPatch.context() as as_the_first_release:
        as_the_first_release.setattr("namzu_store.log.tombstones.identity", lambda home: None)
        bundle = Path(store.archive.put(id, tmp_path / "cold"))
    assert store.delete(id) == [id] and bundle.exists() and bundle.name in caplog.text


def test_retention_says_why_it_leaves_a_parent(store, tmp_path, caplog):
    with store.create_session("/work") as parent, parent.turn("go") as turn:
        child = turn.spawn("child")
        child.close()
    with store.resume(child.id):
        assert store.archive.retain(tmp_path / "cold", keep_per_project=0) == []
    assert f"{parent.id} is due, but stays" in caplog.text
