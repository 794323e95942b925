"""Whatever is passed, a call works or raises one of our errors, and the logs stay sound."""

import enum
import inspect
import math
import types
from decimal import Decimal

import pytest

import namzu_store
from namzu_store import ExternalRef, Filters, InvalidInputError, NamzuError
from tests.support import say

WRONG = [object(), -1, ["a"], [object()], {"a": object()}, b"a", "\0", float("nan"), None]
PARTS = ["archive", "delegation", "memory", "projects", "replay", "threads", "workspaces"]
NEVER_RETURN = {"watch", "close"}


class Scene:
    """A session at rest, one with a running turn, and a good value for each required argument."""

    def __init__(self, store):
        self.store, self.writer = store, store.create_session("/work")
        with store.create_session("/work", thread="t") as s, s.turn("hi") as turn:
            turn.checkpoint()
            child = turn.spawn("child")
            child.close()
        self.message = self.writer.add_message("hi")
        self.good = {
            **dict.fromkeys(["id", "parent", "parent_id"], s.id),
            **dict.fromkeys(["child", "child_id"], child.id),
            **dict.fromkeys(["message", "prompt"], say("hi")),
            **dict.fromkeys(["expected_version", "keep"], 0),
            "message_id": self.message,
            "messages": [say("hi")],
            "metadata": {"plan": "pro"},
            "recipients": ["a", "b"],
            "ref": ExternalRef("web", "1"),
            "project": "/work",
            "query": "select 1",
            "thread": "t",
            "response": {"action": "approve"},
        }

    def owner(self, name):
        if name == "turn":
            return self.writer.turn("go")
        return {"store": self.store, "writer": self.writer}.get(name) or getattr(self.store, name)


def methods():
    kinds = {
        "store": namzu_store.Store,
        "writer": namzu_store.SessionWriter,
        "turn": namzu_store.Turn,
    }
    for part in PARTS:
        kinds[part] = getattr(namzu_store, "Replays" if part == "replay" else part.title())
    for owner, kind in kinds.items():
        for name, function in inspect.getmembers(kind, inspect.isfunction):
            is_plain = not (inspect.iscoroutinefunction(function) or name in NEVER_RETURN)
            if name[0] != "_" and is_plain and len(inspect.signature(function).parameters) > 1:
                yield owner, name


def call(method, arguments):
    result = method(**arguments)
    if isinstance(result, types.GeneratorType):
        next(result, None)
    elif isinstance(result, namzu_store.SessionWriter):
        result.close()
    elif isinstance(result, namzu_store.Turn):
        result.complete()


@pytest.mark.slow
@pytest.mark.parametrize(("owner", "name"), list(methods()))
def test_no_argument_lets_out_another_kind_of_error(store, owner, name):
    scene = Scene(store)
    method, escaped = getattr(scene.owner(owner), name), []
    parameters = inspect.signature(method).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    required = {p.name: scene.good.get(p.name, "text") for p in named if p.default is p.empty}
    filters = Filters.__optional_keys__ if "filters" in [p.name for p in parameters] else ()
    for argument in [*(p.name for p in named), *sorted(filters)]:
        for wrong in WRONG:
            try:
                call(method, required | {argument: wrong})
            except NamzuError:
                pass
            except Exception as error:
                escaped.append(f"{argument}={wrong!r}: {error!r}")
    assert escaped == []


@pytest.mark.parametrize(
    "arguments", [{"tag": [1]}, {"metadata": "a"}, {"annotations": ["a"]}, {"limit": -1}]
)
def test_a_wrong_filter_is_refused_and_not_taken_as_no_filter(store, arguments):
    with pytest.raises(InvalidInputError):
        store.sessions(**arguments)


def test_numbers_and_collections_of_any_kind_are_taken(store):
    two = enum.IntEnum("Count", {"TWO": 2}).TWO
    with store.create_session(tags={"a": 1}, ref=False) as session:
        with session.turn("hi") as turn:
            turn.tool_result(turn.tool_call("tool"), "done", duration_ms=Decimal("2.5"))
            turn.checkpoint()
        assert session.prune_checkpoints(keep=math.inf) == []
    firsts = [next(store.records(session.id, first)).seq for first in (-5, True, 2.0, two)]
    assert firsts == [1, 1, 2, 2] and store.get(session.id).tags == ("a",)
    assert store.verify(progress=False) == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_thread_is_found_by_an_enum_or_by_its_text(store, order):
    made_by, found_by = (enum.Enum("Name", {"A": "checkout"}, type=str).A, "checkout")[::order]
    thread = store.threads.create(made_by)
    assert store.threads.get(found_by) == thread
