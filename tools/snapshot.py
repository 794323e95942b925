"""python -m tools.snapshot [home VERSION]: record what later releases must keep.

With no arguments, adds what is new in the public surface to its list; nothing is ever taken
off. With `home`, writes the kept home of a new format version, and its answers.
"""

import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from functools import cached_property
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import click
import msgspec

import namzu_store
from namzu_store import Deliverable, ExternalRef, Filters, WorkspaceSpec, adapters, aio, transfer
from namzu_store.api.queries import scope_of
from namzu_store.cli.main import cli
from namzu_store.format import drafts, spend
from namzu_store.index.query.sql import public_tables
from namzu_store.transfer.importers import events
from namzu_store.transfer.recording.sessions import SessionImport

KEPT = Path(__file__).parents[1] / "tests/compatibility"
_ADAPTERS = {
    "openai_agents": "NamzuSession",
    "langgraph": "NamzuSaver",
    "claude_agent": "NamzuSessionStore",
    "pydantic_ai": "NamzuConversationStore",
    "google_adk": "NamzuSessionService",
}


def _function(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self" and parameter.kind != parameter.VAR_KEYWORD:
            where = "" if parameter.kind == parameter.KEYWORD_ONLY else f" at {place}"
            optional = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            yield f"{name}({parameter.name}{where}{optional})"


def _class(name, kind):
    yield from (
        f"{name} is {base.__name__}" for base in kind.__mro__[1:] if issubclass(base, Exception)
    )
    yield from (
        f"{name}.{field} at {n}" for n, field in enumerate(getattr(kind, "__struct_fields__", ()))
    )
    if issubclass(kind, Exception):
        yield from (f"{name}.{field}" for field in getattr(kind, "__annotations__", ()))
    for member, value in inspect.getmembers(kind):
        if member[0] == "_" or (kind is namzu_store.Store and hasattr(namzu_store.View, member)):
            continue
        if inspect.isfunction(value):
            yield from _function(f"{name}.{member}", value)
        elif isinstance(value, property | cached_property):
            yield f"{name}.{member}"


def surface():
    found = [f"filter {name}" for name in Filters.__optional_keys__]
    for prefix, module in (
        ("", namzu_store),
        ("transfer.", transfer),
        ("aio.", aio),
        ("adapters.", adapters),
    ):
        for name in module.__all__:
            value = getattr(module, name)
            found.append(prefix + name)
            if inspect.isclass(value) or inspect.isfunction(value):
                found += (_class if inspect.isclass(value) else _function)(prefix + name, value)
    found = [line for line in found if not re.match(r"aio\..*\(", line)]  # as the blocking ones
    for module, name in _ADAPTERS.items():
        found += _function(
            f"{module}.{name}", getattr(import_module(f"namzu_store.adapters.{module}"), name)
        )
    context = click.Context(cli)
    for command in [cli, *(cli.get_command(context, name) for name in cli.list_commands(context))]:
        for parameter in command.params:
            choices = [f"{parameter.name}={c}" for c in getattr(parameter.type, "choices", ())]
            spellings = [*parameter.opts, *parameter.secondary_opts, *choices]
            found += [f"command {command.name} {spelling}" for spelling in spellings]
    with tempfile.TemporaryDirectory() as home, namzu_store.open(home) as store:
        for part, value in inspect.getmembers(namzu_store.View):
            if isinstance(value, cached_property):
                found += _class(f"View.{part}", type(getattr(store, part)))
        for table in public_tables():
            columns = store.sql("select name from pragma_table_info(?)", [table])
            found += [f"sql {table}.{column['name']}" for column in columns]
    return set(found)


def answers(store):
    found = {
        table: sorted(store.sql(f"select * from {table}"), key=repr) for table in public_tables()
    }
    warm = [s.id for s in store.sessions(None, children=True, archived=True) if not s.bundle]
    found["messages"] = {id: store.messages(id) for id in warm}
    found["data"] = {id: [entry.value for entry in store.data(id, "state")] for id in warm}
    found["checkpoint files"] = {id: store.replay.checkpoints(id) for id in warm}
    found["search"] = {
        w: sorted((h.session_id, h.seq) for h in store.search(w))
        for w in ("spilled", "secret", "数据")
    }
    return json.loads(msgspec.json.encode(found))


def _conversation(store):
    with store.create_session(
        "/shop", "Main", tags=["a"], thread="t", actor="lead", ref=ExternalRef("web", "1")
    ) as s:
        with s.turn("first 数据", model="m", system_prompt="be brief") as turn:
            turn.tool_result(turn.tool_call("ls", {"path": "."}), "a.txt", duration_ms=4)
            with patch.object(drafts, "MAX_PAYLOAD", 900):  # a spill that is small enough to keep
                turn.add_message({"role": "assistant", "content": "spilled", "pad": "x" * 900})
            s.replace_message(
                turn.add_message({"role": "assistant", "content": "secret"}),
                {"role": "assistant", "content": "no"},
            )
            turn.add_usage(prompt_tokens=10, cost=0.5)
            turn.checkpoint()
            turn.spawn("nested").close()
            decision = turn.pause("ask", request={"question": "go on?"}, state={"step": 1})
        s.resolve_decision(decision.id, {"action": "approve"}, by="lead")
        s.resume_turn().fail("it broke")
        s.prune_checkpoints(keep=1)
        s.turn({"role": "assistant", "content": "more"}, continues=True).complete()
        s.add_usage(prompt_tokens=1, cost=0.1)
        s.add_data("state", {"any": [1]})
        s.set_metadata({"plan": "pro"})
        store.annotate(s.id, "thumbs", "up", message_id=turn.prompt_id)
        s.compact("in short", keep_last=3)
        s.spawn("follow up", follows_up=Deliverable("summary", session_id=s.id)).close()
        s.summarize("done", key_decisions=["keep it"])
    with store.files(s.id).log.open("ab") as log:
        log.write(b"torn")
    return s.id


def _frameworks(store):
    import asyncio

    from google.adk.events import Event
    from langgraph.checkpoint.base import empty_checkpoint
    from pydantic_ai.conversation import Conversation
    from pydantic_ai.messages import ModelRequest

    classes = {
        module: getattr(import_module(f"namzu_store.adapters.{module}"), name)
        for module, name in _ADAPTERS.items()
    }
    openai, graph, claude = (classes[m] for m in ("openai_agents", "langgraph", "claude_agent"))
    asyncio.run(openai("s", store, cwd="/shop").add_items([{"role": "user", "content": "hi"}]))
    key = {"project_key": "p", "session_id": "s"}
    asyncio.run(claude(store, cwd="/shop").append(key, [{"type": "tag", "tag": "hi"}]))
    saver, config = graph(store, cwd="/shop"), {"configurable": {"thread_id": "t"}}
    for text in ("a" * 600, "a" * 600 + "hi"):
        config = saver.put(config, empty_checkpoint() | {"channel_values": {"text": text}}, {}, {})
    saver.put_writes(config, [("text", "hi")], "task")
    said = Conversation(conversation_id="p", messages=[ModelRequest.user_text_prompt("hi")])
    asyncio.run(classes["pydantic_ai"](store, cwd="/shop").save(said))
    service = classes["google_adk"](store, cwd="/shop")
    visit = asyncio.run(service.create_session(app_name="shop", user_id="u", session_id="g"))
    state = {"step": 1, "user:size": 9, "app:open": True}
    asyncio.run(service.append_event(visit, Event(author="user", message="hi", state=state)))


def _edited(store):
    with store.create_session("/shop") as session:
        session.add_message("my key is hunter2-Xk29")
        session.rewind(session.add_message("a typo"))
        answer = session.add_message({"role": "assistant", "content": "one"})
        with session.regenerate(answer, model="m") as turn:
            turn.add_message({"role": "assistant", "content": "two"})
    store.redact("hunter2-Xk29")


def _imported(store):
    def said(key, role, **more):
        return events.Message(key, at, {"role": role, "content": key}, role == "user", **more)

    at = "2026-03-01T10:00:00.000Z"
    given = [
        said("inherited", "user", is_inherited=True),
        said("dead", "user", branch="main"),
        events.Rewind("back", at, "inherited"),
        said("alive", "user"),
        said("answer", "assistant", model="m"),
        events.Call("call", at, "m", spend.of_call(10, 2, cache_write_1h=4)),
        events.RunningCost(0.25, {"m": 0.25}),
        events.Context(["inherited", "alive", "answer"]),
    ]
    ref = ExternalRef("claude-code", "kept")
    session = events.SourceSession(ref=ref, cwd="/shop", at=at, agent="a", events=lambda: given)
    SessionImport(scope_of(store), session, "", []).run(dry_run=False, restore=False)


def write_home(folder):
    top = Path("/tmp/namzu-kept")  # its path is written into the records
    shutil.rmtree(top, ignore_errors=True)
    with namzu_store.open(top / "home") as store:
        view = store.for_tenant("acme")
        view.projects.configure("/shop", name="Shop", max_width=5)
        view.memory.delete(view.memory.create("gone", "x", project="/shop").id)
        view.memory.create("Money", "Use Decimal", project="/shop", tags=["style"])
        main = _conversation(view)
        view.delegation.handoff(main, "next", expected_version=0, workspace=WorkspaceSpec("shared"))
        view.delegation.broadcast(main, ["x", "y"], expected_version=1)
        fork = view.replay.fork(main, "latest")
        view.delegation.link(main, fork)
        bundle = view.archive.put(fork, top / "cold")
        _edited(store)
        _frameworks(store)
        _imported(store)
    for file in [*top.rglob("lease*.json"), *top.glob("home/index.*")]:
        file.unlink()
    with namzu_store.open(top / "home", top / "index.sqlite") as store:
        folder.mkdir(parents=True)
        (folder / "answers.json").write_text(json.dumps(answers(store), indent=1) + "\n")
    shutil.copytree(top / "home", folder / "home")
    shutil.copy(bundle, folder / "bundle.tar.gz")
    shutil.rmtree(top)


if __name__ == "__main__":
    os.environ.pop("NAMZU_INDEX", None)
    if sys.argv[1:2] == ["home"]:
        write_home(KEPT / sys.argv[2])
    else:
        listed = KEPT / "surface.txt"
        earlier = set(listed.read_text().splitlines()) if listed.exists() else set()
        listed.write_text("".join(f"{line}\n" for line in sorted(earlier | surface())))
