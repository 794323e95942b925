"""Every public method of a tenant's view, called with what belongs to another tenant."""

import inspect
import json
from functools import cached_property

import pytest

import namzu_store
from namzu_store import Deliverable, ExternalRef, TenantIsolationError, WorkspaceSpec, transfer
from tests.support import chat, files_of, run

REF = ExternalRef("web", "1")

# How each method is called: `t` has the other tenant's ids, and one session of our own.
RAISES = {
    **{name: lambda call, t: call(t.session) for name in (
        "get", "drill", "children", "ancestry", "tree", "turns", "messages", "transcript",
        "records", "follow", "resume", "delete", "files", "replay.checkpoints",
        "replay.checkpoint", "replay.completed_tools", "replay.pending_decisions",
        "replay.prepare", "replay.fork", "archive.restore", "delegation.unlink",
        "delegation.update", "workspaces.inspect", "workspaces.dispose", "workspaces.shared",
        "workspaces.scratch",
    )},
    **{name: lambda call, t: call(t.project) for name in ("projects.get", "projects.configure", "threads.list")},
    **{f"threads.{name}": lambda call, t: call("t", t.project) for name in ("create", "get", "sessions", "archive", "delete")},
    **{f"memory.{name}": lambda call, t: call(t.note) for name in ("get", "update", "delete")},
    "data": lambda call, t: call(t.session, "name"),
    "archive.put": lambda call, t: call(t.session, "cold"),
    "delegation.link": lambda call, t: call(t.own, t.session),
    "delegation.handoff": lambda call, t: call(t.session, "x", expected_version=0),
    "delegation.broadcast": lambda call, t: call(t.session, ["x", "y"], expected_version=0),
    "workspaces.create": lambda call, t: call(t.session, WorkspaceSpec("shared")),
    "workspaces.branch": lambda call, t: call(t.own, t.session),
    "projects.move": lambda call, t: call(t.project, "/new"),
    "memory.create": lambda call, t: call("a", "b", project=t.project),
    "memory.list": lambda call, t: call(project=t.project),
}  # fmt: skip
HOLDS_NOTHING_OF_THEIRS = {
    "sessions": lambda call, t: call(children=True) + call(project=t.project) + call(thread="t") + call(tag="x"),
    "search": lambda call, t: call("secret") + call("secret", exact=True),
    "stats": lambda call, t: call("project") + call("tool"),
    "find": lambda call, t: call(REF),
    "refs": lambda call, t: call("web"),
    "id_for": lambda call, t: call(REF),
    "refresh": lambda call, t: call(),
    "create_session": lambda call, t: call("/work", ref=REF, thread="t").id,
    "get_or_create": lambda call, t: call(REF).id,
    "projects.list": lambda call, t: call(),
    "archive.retain": lambda call, t: call(None, idle_for="0s", dry_run=True),
}  # fmt: skip


class Theirs:
    def __init__(self, store):
        theirs = store.for_tenant("theirs")
        self.session = chat(
            theirs, "secret", ref=REF, thread="t", tags=["x"], workspace=WorkspaceSpec("shared")
        )
        self.project = theirs.get(self.session).project
        self.note = theirs.memory.create("secret", "secret", project="/work").id
        self.own = chat(store.for_tenant("ours"))


def method(view, name):
    for part in name.split("."):
        view = getattr(view, part)
    return view


def test_every_public_method_of_a_view_is_covered(store):
    view, names = store.for_tenant("ours"), set()
    for name, member in inspect.getmembers(type(view)):
        if isinstance(member, cached_property):
            names |= {f"{name}.{inner}" for inner in dir(getattr(view, name)) if inner[0] != "_"}
        elif callable(member) and name[0] != "_":
            names.add(name)
    assert names == RAISES.keys() | HOLDS_NOTHING_OF_THEIRS.keys()


@pytest.mark.parametrize("name", RAISES)
def test_another_tenants_id_raises_and_changes_nothing(store, home, name):
    theirs = Theirs(store)
    before = files_of(home)
    with pytest.raises(TenantIsolationError):
        RAISES[name](method(store.for_tenant("ours"), name), theirs)
    assert files_of(home) == before


@pytest.mark.parametrize("name", HOLDS_NOTHING_OF_THEIRS)
def test_an_answer_holds_nothing_of_another_tenant(store, name):
    theirs = Theirs(store)
    answer = repr(HOLDS_NOTHING_OF_THEIRS[name](method(store.for_tenant("ours"), name), theirs))
    assert not [text for text in (theirs.session, theirs.project, "secret") if text in answer]


def test_references_exports_and_short_ids_do_not_cross_either(store, home, tmp_path):
    theirs, ours = Theirs(store), store.for_tenant("ours")
    summary = Deliverable("summary", session_id=theirs.session)
    transfer.export_bundle(store, [theirs.session], "theirs.tgz")
    with ours.resume(theirs.own) as session:
        for call in (
            lambda: session.spawn("x", follows_up=summary),
            lambda: session.summarize("x", deliverables=[summary]),
            lambda: transfer.export_text(ours, theirs.session),
            lambda: transfer.export_bundle(ours, [theirs.session], "x"),
            lambda: transfer.import_history(ours, "bundle", "theirs.tgz"),
        ):
            with pytest.raises(TenantIsolationError):
                call()
    assert ours.get(theirs.session[-8:]) is None
    with pytest.raises(namzu_store.RefusedError, match="different tenants"):
        store.delegation.link(theirs.own, theirs.session)
    assert [s["id"] for s in json.loads(run(home, "--tenant", "ours", "ls", "--json").stdout)] == [
        theirs.own
    ]
    run(home, "--tenant", "ours", "sql", "select 1", code=2)


def test_the_owner_sees_all_and_what_it_makes_for_a_tenant_is_the_tenants(store):
    theirs = Theirs(store)
    assert {s.tenant for s in store.sessions(project="/work")} == {"ours", "theirs"}
    made = [
        store.replay.fork(theirs.session),
        *store.delegation.handoff(theirs.session, "x", expected_version=0).child_ids,
    ]
    assert [store.for_tenant("theirs").get(id).tenant for id in made] == ["theirs"] * 2
    with store.get_or_create(REF) as own:
        assert own.id != theirs.session
