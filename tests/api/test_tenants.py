"""Every public method of a tenant's view, and all that takes a view, called with what belongs to another tenant."""

import asyncio
import inspect
import json
import pkgutil
import tarfile
import threading
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pyarrow.parquet
import pytest
from langgraph.checkpoint.base import empty_checkpoint
from pydantic_ai.conversation_store import ConversationEntry, ConversationRecord
from pydantic_ai.messages import ModelRequest

import namzu_store
from namzu_store import (
    Deliverable,
    ExternalRef,
    TenantIsolationError,
    WorkspaceSpec,
    adapters,
    transfer,
)
from namzu_store.format import facts
from namzu_store.log import bundles
from tests.logs import Log, new_id
from tests.support import chat, files_of, run
from tests.transcripts import Claude

REF = ExternalRef("web", "1")

# How each method is called: `t` has the other tenant's ids, and one session of our own.
RAISES = {
    "excerpt": lambda call, t: call(t.session, 1),
    **{name: lambda call, t: call(t.session) for name in (
        "get", "drill", "children", "ancestry", "tree", "turns", "messages", "transcript",
        "records", "follow", "resume", "delete", "files", "replay.checkpoints",
        "replay.checkpoint", "replay.completed_tools", "replay.pending_decisions",
        "replay.prepare", "replay.fork", "archive.restore", "delegation.unlink",
        "delegation.update", "workspaces.inspect", "workspaces.dispose", "workspaces.shared",
        "workspaces.scratch", "annotations", "replay.decisions",
    )},
    **{name: lambda call, t: call(t.project) for name in ("projects.get", "projects.configure", "threads.list")},
    **{f"threads.{name}": lambda call, t: call("t", t.project) for name in ("create", "get", "sessions", "archive", "delete")},
    **{f"memory.{name}": lambda call, t: call(t.note) for name in ("get", "update", "delete")},
    "annotate": lambda call, t: call(t.session, "thumbs", "up"),
    "redact": lambda call, t: call("secret", t.session),
    "find_secrets": lambda call, t: call(t.session),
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
    "sessions": lambda call, t: call(children=True) + call(project=t.project) + call(thread="t") + call(tag="x") + call(metadata={"k": 1}) + call(annotations={"k": None}),
    "search": lambda call, t: call("secret") + call("secret", exact=True),
    "count_cold": lambda call, t: [None] * call(),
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
            theirs,
            "secret",
            ref=REF,
            thread="t",
            tags=["x"],
            workspace=WorkspaceSpec("shared"),
            metadata={"k": 1},
        )
        theirs.annotate(self.session, "k", "secret")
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


# What takes a view. Each of these stores `word` under names that every tenant uses, gives back
# all that it can read, and deletes what it can.


def exported_text(call, view, word):
    return "".join(call(view, chat(view, word, ref=REF), "json", tree=True))


def exported_bundle(call, view, word):
    chat(view, word, ref=REF)
    call(view, None, "b.tgz")
    with tarfile.open("b.tgz") as archive:
        return [(member.name, archive.extractfile(member).read()) for member in archive]


def parquet_tables(folder):
    files = Path(folder).glob("*/*/*.parquet")
    return {f.parts[-3]: pyarrow.parquet.ParquetFile(f).read().to_pylist() for f in files}


def exported_parquet(call, view, word):
    chat(view, word, ref=REF)
    call(view, "out")
    return parquet_tables("out")


def imported(call, view, word):
    Claude("11111111-1111-4111-8111-111111111111").turn(word).save("source")
    return call(view, "claude-code", "source"), view.sessions()


def followed(call, view, word):
    return imported(lambda *how: next(call(*how, stop=threading.Event())), view, word)


def remembered(call, view, word):
    Claude("11111111-1111-4111-8111-111111111111").turn(word).save(word)
    transfer.import_history(view, "claude-code", word, remember=True)
    return call(view)


async def openai_session(call, view, word):
    session = call("same", view)
    await session.pop_item(), await session.clear_session(), await session.delete()
    await session.add_items([{"role": "user", "content": word}])
    return await session.get_items()


async def claude_store(call, view, word):
    sessions, key = call(view), {"project_key": "p", "session_id": "same"}
    before = await sessions.load(key), await sessions.list_subkeys(key)
    await sessions.delete(key)
    for place in (key, key | {"subpath": word}):
        await sessions.append(place, Claude().turn(word).lines)
    return before, await sessions.load(key), await sessions.list_session_summaries("p")


def graph_saver(call, view, word):
    saver, config = call(view), {"configurable": {"thread_id": "same", "checkpoint_ns": ""}}
    before = saver.get_tuple(config)
    saver.copy_thread("same", "copy"), saver.prune(["same"]), saver.delete_for_runs(["r"])
    saver.delete_thread("same")
    saver.put(config, empty_checkpoint(), {"word": word, "run_id": "r"}, {})
    return before, list(saver.list(None))


async def adk_service(call, view, word):
    service, user = call(view), {"app_name": "same", "user_id": "same"}
    before = await service.get_session(**user, session_id="same")
    await service.delete_session(**user, session_id="same")
    state = {f"{scope}{word}": 1 for scope in ("", "user:", "app:")}
    await service.create_session(**user, session_id="same", state=state)
    return (
        before,
        await service.get_user_state(**user),
        await service.list_sessions(app_name="same"),
    )


async def pydantic_store(call, view, word):
    chats, prompt = call(view), ModelRequest.user_text_prompt(word)
    before = await chats.load("same"), await chats.list_conversations(scope="s")
    with pytest.raises(KeyError):
        await chats.read_entry("first")
    await chats.delete("same")
    record = ConversationRecord(conversation_id="same", head_id="first", scope="s")
    entry = ConversationEntry(id="first", parent_id=None, message=prompt)
    await chats.write_record(record, new_entries=[entry], expected_revision=None)
    return before, await chats.fork("same"), await chats.list_conversations()


TAKES_A_VIEW = {
    "export_text": exported_text,
    "export_bundle": exported_bundle,
    "export_parquet": exported_parquet,
    "import_history": imported,
    "follow_source": followed,
    "remembered_sources": remembered,
    "NamzuSession": openai_session,
    "NamzuSessionStore": claude_store,
    "NamzuSaver": graph_saver,
    "NamzuSessionService": adk_service,
    "NamzuConversationStore": pydantic_store,
}
SHARED_BY_ADAPTERS = {"Conversation", "Thread", "require_home"}


def all_that_takes_a_view():
    members = [getattr(top, name) for top in (namzu_store, transfer) for name in top.__all__]
    for found in pkgutil.iter_modules(adapters.__path__, f"{adapters.__name__}."):
        members += vars(import_module(found.name)).values()
    return {
        member.__name__: member
        for member in members
        if (inspect.isfunction(member) or inspect.isclass(member))
        and member.__module__.startswith("namzu_store.")
        and member.__name__[0] != "_"
        and takes_a_view(member.__init__ if inspect.isclass(member) else member)
    }


def takes_a_view(function):
    return any(
        parameter.name in ("store", "view")
        or parameter.annotation in (namzu_store.View, namzu_store.Store, "View", "Store")
        for parameter in inspect.signature(function).parameters.values()
    )


def test_all_that_takes_a_view_is_covered():
    assert all_that_takes_a_view().keys() - SHARED_BY_ADAPTERS == TAKES_A_VIEW.keys()


@pytest.mark.parametrize("name", TAKES_A_VIEW)
def test_what_takes_a_view_neither_shows_nor_changes_another_tenants(store, home, name):
    def use(tenant, word):
        answer = TAKES_A_VIEW[name](all_that_takes_a_view()[name], store.for_tenant(tenant), word)
        return repr(asyncio.run(answer) if inspect.iscoroutine(answer) else answer)

    assert "secret" in use("theirs", "secret")
    theirs, before = store.sessions(children=True), files_of(home / "projects")
    answer = use("ours", "mine")
    marks = ["secret", *(text for s in theirs for text in (s.id, s.project))]
    assert "mine" in answer and not [mark for mark in marks if mark in answer]
    after = files_of(home / "projects")
    assert before.items() <= after.items()
    assert not [path for path in after.keys() - before.keys() if theirs[0].project in path]


def fill_every_table(view):
    id = chat(view, ref=REF, thread="t", tags=["x"], workspace=WorkspaceSpec("shared"))
    with view.resume(id) as session, session.turn("more") as turn:
        turn.tool_result(turn.tool_call("Read", {"file_path": "/work/a.py"}), "done")
        turn.checkpoint()
    view.annotate(id, "score", 0.5)
    view.delegation.handoff(id, "x", expected_version=0)
    with view.create_session("/work") as session:
        session.summarize("done")
    with view.create_session("/work") as session:
        session.turn("ask").pause("go?", request={"question": "go?"})
    view.memory.create("a", "b", project="/work")
    with view.files(chat(view)).log.open("ab") as log:
        log.write(b"damage\n")


def test_the_tenants_parquet_exports_divide_every_table_among_them(reader, home):
    for view in (reader.for_tenant("ours"), reader.for_tenant("theirs")):
        fill_every_table(view)
    run(home, "--tenant", "ours", "export", "--format", "parquet", "-o", "ours")
    transfer.export_parquet(reader.for_tenant("theirs"), "theirs")
    transfer.export_parquet(reader, "all")
    ours, theirs = parquet_tables("ours"), parquet_tables("theirs")
    for table, rows in parquet_tables("all").items():
        assert len(ours[table]) == len(theirs[table]) > 0, table
        assert sorted(map(repr, ours[table] + theirs[table])) == sorted(map(repr, rows))
    marks = {text for s in reader.for_tenant("theirs").sessions() for text in (s.id, s.project)}
    assert not [mark for mark in marks if mark in repr(ours)]


def add_fact(log, kind, **data):
    log.add("audit", action=facts.ACTION_PREFIX + kind, reason=facts.encode(kind, data))


def pack(folder):
    files = [str(path) for path in Path(folder).rglob("*") if path.is_file()]
    Path("made.tgz").write_bytes(b"".join(bundles.pack(folder, files)))
    return "made.tgz"


def test_a_tenants_bundle_goes_to_its_own_project_whatever_folder_it_names(reader, home):
    theirs, ours = Theirs(reader), reader.for_tenant("ours")
    before = files_of(home / "projects" / theirs.project)
    log = Log("made", theirs.project, tenantId=ours._scope.tenant.id)
    assert transfer.import_history(ours, "bundle", pack("made")).added == 1
    assert files_of(home / "projects" / theirs.project) == before
    assert ours.get(log.id).project in {project.slug for project in ours.projects.list()}


def test_a_tenants_own_bundle_comes_back_whole_in_another_home(store, tmp_path):
    ours = store.for_tenant("ours")
    id = chat(ours, workspace=WorkspaceSpec("shared"))
    with ours.resume(id) as session, session.turn("a") as turn, turn.spawn("child"):
        pass
    transfer.export_bundle(ours, None, "ours.tgz")
    with namzu_store.open(tmp_path / "other") as other:
        there = other.for_tenant("ours")
        assert transfer.import_history(there, "bundle", "ours.tgz").added == 2
        assert (there.tree(id), there.projects.list()) == (ours.tree(id), ours.projects.list())
    ours.delete(id, subtree=True)
    assert transfer.import_history(ours, "bundle", "ours.tgz").added == 2


@pytest.mark.parametrize("named", ["parent", "folder", "child", "workspace", "tombstone"])
def test_a_tenants_bundle_that_names_anothers_things_is_refused(store, home, named):
    theirs, ours = Theirs(store), store.for_tenant("ours")
    parent = theirs.session if named == "parent" else None
    log = Log("made", parent=parent, tenantId=ours._scope.tenant.id)
    if named == "folder":
        (below := log.folder / theirs.session / "subagents").mkdir(parents=True)
        log.path.rename(below / log.path.name)
    elif named == "child":
        add_fact(log, "edge", child_id=theirs.session, status="failed")
    elif named == "workspace":
        path = store.get(theirs.session).workspace.path
        add_fact(log, "session", workspace={"kind": "shared", "path": path})
    elif named == "tombstone":
        (below := log.path.with_suffix("") / "subagents").mkdir(parents=True)
        (below / f"{new_id()}.tombstone").write_text("")
    before = files_of(home)
    with pytest.raises(TenantIsolationError):
        transfer.import_history(ours, "bundle", pack("made"))
    assert files_of(home) == before
