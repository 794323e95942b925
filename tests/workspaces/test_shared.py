"""Shared workspaces, and paths that lead out of one."""

import pytest

from namzu_store import InvalidInputError, WorkspaceSpec
from tests.logs import Log


def test_a_shared_workspace_keeps_every_path_inside(store, tmp_path):
    with store.create_session(workspace=WorkspaceSpec("shared")) as session:
        child = session.spawn("c", workspace=WorkspaceSpec("shared", label="writer"))
    shared = store.workspaces.shared(child.id)
    assert store.get(child.id).workspace.path == str(shared.agent_folder("writer"))
    assert shared.write_brief("writer", "do it").read_text() == "do it"
    shared.add_source("spec.md", "s"), shared.add_plan("plan.md", "p")
    assert {k: list(v) for k, v in shared.manifest().items()} == {
        "sources": ["spec.md"],
        "plans": ["plan.md"],
        "agents": ["writer"],
    }
    (shared.root / "out").symlink_to(tmp_path)
    for path in ("../x", "/etc/passwd", "out/x", "a/../../x"):
        with pytest.raises(InvalidInputError):
            shared.path(path)


def test_a_path_in_a_log_is_never_trusted_to_be_ours_to_remove(home, reader, tmp_path):
    (victim := tmp_path / "victim").mkdir()
    (victim / "file").write_text("precious")
    for kind in ("shared", "git-worktree"):
        log = Log(home)
        reason = f'{{"workspace": {{"kind": "{kind}", "path": "{home}/projects/p/worktrees/../../../../victim"}}}}'
        log.add("audit", action="namzu_store.session", reason=reason)
        reader.delete(log.id, force=True)
    assert (victim / "file").read_text() == "precious"
