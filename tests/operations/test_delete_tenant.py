"""Deleting a tenant."""

import os

import pytest

from namzu_store import ExternalRef, SessionBusyError, WorkspaceError, WorkspaceSpec, transfer
from tests.support import branches, chat, files_of, git, on_disk
from tests.transcripts import Claude

NAME = "acmecorp"


def test_no_byte_and_no_name_is_left(store, home, tmp_path, repository):
    kept = chat(store.for_tenant("other"), "bystander")
    before, acme = files_of(home), store.for_tenant(NAME)
    with (
        acme.create_session(f"/{NAME}", thread="t", ref=ExternalRef("web", NAME)) as session,
        session.turn(NAME, model=NAME) as turn,
    ):
        turn.spawn(NAME, workspace=WorkspaceSpec("shared")).close()
        turn.checkpoint(NAME)
    acme.annotate(session.id, NAME, NAME)
    chat(acme, NAME, cwd=repository, workspace=WorkspaceSpec("git-worktree"))
    acme.archive.put(session.id, tmp_path / "cold")
    acme.memory.create(NAME, NAME, project="/notes")
    for digit in "12":
        Claude(f"{digit * 8}-1111-4111-8111-111111111111").turn(f"{NAME} leaked{digit}").save(NAME)
    transfer.import_history(acme, "claude-code", NAME, remember=True)
    acme.delete(acme.search("leaked1")[0].session_id)
    acme.redact("leaked2")
    ids = {s.id for s in acme.sessions(children=True, archived=True)}
    (tenant_id,) = {next(acme.records(id)).data["tenantId"] for id in ids - {session.id}}

    assert set(store.delete_tenant(NAME)) == ids

    assert [path for text in (NAME, tenant_id, *ids) for path in on_disk(home, text)] == []
    new = {path for path, data in files_of(home).items() if data is not False} - before.keys()
    assert new == set()
    assert len(os.listdir(home / "projects")) == 1 and os.listdir(tmp_path / "cold") == []
    assert branches(repository) == [] and len(git(repository, "worktree", "list").split("\n")) == 1
    assert [s.id for s in store.sessions()] == [kept] and store.search("bystander")
    assert store.delete_tenant(NAME) == [] and acme.get(chat(acme)).tenant == NAME


def test_a_writer_or_uncommitted_work_stops_it_before_anything_goes(store, home, repository):
    acme = store.for_tenant(NAME)
    id = chat(acme, cwd=repository, workspace=WorkspaceSpec("git-worktree"))
    with acme.create_session(), pytest.raises(SessionBusyError):
        store.delete_tenant(NAME)
    with open(f"{acme.get(id).workspace.path}/a.txt", "w") as file:
        file.write("changed")
    with pytest.raises(WorkspaceError):
        store.delete_tenant(NAME)
    assert len(acme.sessions()) == len(store.delete_tenant(NAME, force=True)) == 2
