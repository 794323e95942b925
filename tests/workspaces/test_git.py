import os
import subprocess
from pathlib import Path

import pytest

from namzu_store import InvalidInputError, Workspace, WorkspaceError, WorkspaceSpec, WorkspaceState
from tests.logs import Log, new_id
from tests.support import chat, files_of, python


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def branches(repository):
    return git(repository, "branch", "--list", "namzu/*", "--format=%(refname:short)").split()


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


def test_a_broadcast_that_fails_midway_leaves_no_child_edge_or_workspace(store, repository):
    id = chat(store, cwd=repository)
    git(repository, "branch", "namzu/w-2/in-the-way")
    with pytest.raises(WorkspaceError):
        store.delegation.broadcast(
            id, ["a", "b"], expected_version=0, workspace=WorkspaceSpec(label="w")
        )
    assert [(s.id, s.owner_version) for s in store.sessions(children=True)] == [(id, 0)]
    assert (
        branches(repository) == ["namzu/w-2/in-the-way"]
        and len(git(repository, "worktree", "list").splitlines()) == 1
    )


def test_a_broadcast_killed_midway_shows_nothing_and_the_next_writer_clears_it_up(
    store, home, repository
):
    id = chat(store, cwd=repository)
    hook = repository / ".git/hooks/post-checkout"
    hook.write_text('#!/bin/sh\ncase "$PWD" in *w-2) kill -9 "$VICTIM";; esac\n')
    hook.chmod(0o755)
    code = """
os.environ["VICTIM"] = str(os.getpid())
store.delegation.broadcast(sys.argv[2], ["a", "b"], expected_version=0, workspace=namzu_store.WorkspaceSpec(label="w"))
"""
    assert python(code, home, id).communicate()[0] == "" and len(branches(repository)) == 2
    assert [(s.id, s.status) for s in store.sessions(children=True)] == [(id, "idle")]
    hook.unlink()
    store.resume(id).close()
    assert branches(repository) == [] and len(list(home.glob("projects/*/*.jsonl"))) == 1
    store.delegation.broadcast(
        id, ["a", "b"], expected_version=0, workspace=WorkspaceSpec(label="w")
    )
    assert branches(repository) == ["namzu/w-1", "namzu/w-2"]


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


def test_a_driver_can_be_registered(store, tmp_path):
    class Folders:
        def plan(self, request):
            return Workspace("folder", str(tmp_path / request.label))

        def create(self, workspace):
            os.mkdir(workspace.path)

        def inspect(self, workspace):
            return WorkspaceState(os.path.isdir(workspace.path))

        def dispose(self, workspace):
            os.rmdir(workspace.path)

    store.register_workspace_driver("folder", Folders())
    id = chat(store, workspace=WorkspaceSpec("folder"))
    assert (tmp_path / id).is_dir() and store.delete(id) and not (tmp_path / id).exists()


def test_the_scratch_folder_is_private(store, tmp_path):
    id, top = chat(store), tmp_path / "TMPDIR" / f"namzu-{os.getuid()}"
    assert store.workspaces.scratch(id) == top / "-work" / id / "scratchpad"
    top.chmod(0o755)
    with pytest.raises(WorkspaceError, match="open to others"):
        store.workspaces.scratch(id)
    top.rename(tmp_path / "real").chmod(0o700)
    top.symlink_to(tmp_path / "real")
    with pytest.raises(WorkspaceError, match="link"):
        store.workspaces.scratch(id)


def test_side_file_paths_check_their_names(store):
    files, id = store.files(chat(store)), new_id()
    assert (files.task("t1"), files.budget(id)) == (
        files.folder / "tasks/t1.json",
        files.folder / f"budgets/{id}.json",
    )
    for name in (
        "task",
        "goal",
        "feedback",
        "budget",
        "checkpoint",
        "child_log",
        "child_meta",
        "resident",
    ):
        with pytest.raises(InvalidInputError):
            getattr(files, name)("../x")
