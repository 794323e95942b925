"""Workspaces that are git worktrees."""

from pathlib import Path

import pytest

from namzu_store import InvalidInputError, WorkspaceError, WorkspaceSpec, WorkspaceState
from tests.support import branches, chat, files_of, git


def test_a_git_worktree_is_made_branched_inspected_and_disposed_of(store, repository):
    id, other = (
        chat(store, cwd=repository, workspace=WorkspaceSpec(label="fix")),
        chat(store, cwd=repository),
    )
    path = Path(store.get(id).workspace.path)
    assert path.parts[-2:] == ("worktrees", "fix")
    assert store.workspaces.inspect(id) == WorkspaceState(True, "namzu/fix", False)
    (path / "b.txt").write_text("b")
    for refused in (
        store.workspaces.dispose,
        store.delete,
        lambda id: store.archive.put(id, "cold"),
    ):
        with pytest.raises(WorkspaceError, match="uncommitted"):
            refused(id)
    git(path, "add", ".")
    git(path, "commit", "-qm", "work")
    branched = Path(store.workspaces.branch(other, id).path)
    (branched / "b.txt").write_text(f"changed from {(branched / 'b.txt').read_text()}")
    for _ in range(2):
        store.workspaces.dispose(id)
    store.delete(other, force=True)
    assert not path.exists() and not branched.exists() and branches(repository) == ["namzu/fix"]


def test_a_failing_hook_does_not_fail_a_worktree_that_is_in_place(store, repository):
    hook = repository / ".git/hooks/post-checkout"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    assert store.workspaces.inspect(chat(store, cwd=repository, workspace=WorkspaceSpec())).exists


@pytest.mark.parametrize(
    "spec",
    [WorkspaceSpec(base_ref="--help"), WorkspaceSpec(base_ref="nope"), WorkspaceSpec(label="../x"),
     WorkspaceSpec(label="taken"), WorkspaceSpec("unknown")],
)  # fmt: skip
def test_a_bad_request_changes_nothing(store, home, repository, spec):
    id = chat(store, cwd=repository, workspace=WorkspaceSpec(label="taken"))
    before = files_of(home)
    with pytest.raises((WorkspaceError, InvalidInputError)):
        store.delegation.handoff(id, "x", expected_version=0, workspace=spec)
    assert files_of(home) == before and branches(repository) == ["namzu/taken"]
