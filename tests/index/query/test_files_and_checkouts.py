"""The filters `file` and `repo`."""

import shutil

from namzu_store.transfer import import_history
from tests.logs import Log
from tests.support import chat, git
from tests.transcripts import Claude


def used(store, tool, given, failed=False, cwd="/shop"):
    with store.create_session(cwd) as session, session.turn("a") as turn:
        turn.tool_result(turn.tool_call(tool, given), "x", is_error=failed)
    return session.id


def found(store, **filters):
    return {session.id for session in store.sessions(None, archived=True, **filters)}


def test_a_file_is_found_by_its_path_or_the_end_of_it(store, tmp_path):
    read = used(store, "Read", {"file_path": "/shop/src/cart.py"})
    edit = used(store, "apply_patch", "*** Begin Patch\n*** Update File: ./src/../cart.py\n")
    used(store, "Edit", {"file_path": "src/cart.py"}, failed=True)
    other = used(store, "write", {"filePath": "my_cart.py"})
    assert found(store, file="cart.py") == {read, edit}
    assert found(store, file="src/cart.py") == found(store, file="./src/cart.py") == {read}
    assert found(store, file="/shop/cart.py") == {edit}
    assert found(store, file="rc/cart.py") == found(store, file="%.py") == set()
    assert {row.key for row in store.stats("session", file="my_cart.py")} == {other}
    assert {hit.session_id for hit in store.search("a", file="my_cart.py")} == {other}
    rows = store.sql("select path, action, seq from touched_files where session_id = ?", [edit])
    assert rows == [{"path": "/shop/cart.py", "action": "edit", "seq": 4}]
    store.archive.put(read, tmp_path / "cold")
    assert found(store, file="src/cart.py") == {read}


def test_a_call_that_fails_later_touched_nothing(home, reader):
    log = Log(home)
    log.start("a")
    log.add("tool_executing", toolUseId="c", toolName="edit", input={"path": "C:\\x\\a.py"})
    assert found(reader, file="x/a.py") == {log.id}
    log.add("tool_completed", toolUseId="c", toolName="edit", result="", isError=True)
    reader.sync()
    assert found(reader, file="a.py") == set()


def test_a_checkout_takes_in_its_subfolders_and_worktrees_also_once_they_are_gone(
    store, repository, tmp_path
):
    kept, deleted, removed = (tmp_path / name for name in ("kept", "deleted", "removed"))
    for worktree in (kept, deleted, removed):
        git(repository, "worktree", "add", "-q", worktree)
    (repository / "src").mkdir()
    inside = [repository, repository / "src", repository / ".claude/worktrees/x", kept, deleted]
    ids = {chat(store, cwd=folder) for folder in inside}
    made = Claude()
    made.user("in a worktree", cwd=str(removed))
    import_history(store, "claude-code", made.save("source"))
    ids.add(store.get(made.id).id)
    chat(store, cwd=f"{repository}-other")
    git(repository, "worktree", "remove", removed)
    shutil.rmtree(deleted)
    for folder in (repository, repository / "src", kept):
        assert found(store, repo=folder) == ids
    assert len(found(store, repo=repository, project=kept)) == 1
    assert found(store.for_tenant("t"), repo=repository) == set()
    shutil.rmtree(repository)
    assert len(found(store, repo=repository)) == 4
