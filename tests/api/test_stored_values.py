"""A value comes back equal, or is refused before anything is written."""

import enum
import random

import pytest

from namzu_store import InvalidInputError
from tests.support import BIG, files_of, say


def random_json(rng, depth=0):
    leaves = [
        None,
        True,
        -0.0,
        1e308,
        5e-324,
        2**70,
        -(2**63) - 1,
        "",
        '\0\n\u2028\\"',
        "\ud83d",
        "a\udc00",
        "😀",
    ]
    kind = rng.randrange(3) if depth < 4 else 0
    if kind == 0:
        return rng.choice(leaves)
    keys = [
        "type",
        "text",
        "id",
        "name",
        "function",
        "source",
        "content",
        "\ud83d",
        "$spilledInput",
    ]
    items = [
        rng.choice([random_json(rng, depth + 1), "tool_use", "text", "image", "tool_result"])
        for _ in range(rng.randrange(4))
    ]
    return items if kind == 1 else {rng.choice(keys): item for item in items}


def test_what_goes_in_comes_back_equal(store):
    rng = random.Random(3)
    keys = ["content", "toolCalls", "tool_calls", "toolCallId", "reasoning", "spill", "v"]
    roles = ["system", "user", "assistant", "tool"]
    bodies = [
        {"role": rng.choice(roles)} | {k: random_json(rng) for k in rng.sample(keys, 3)}
        for _ in range(600)
    ]
    bodies.append(say(enum.StrEnum("Kind", "one").one))
    with store.create_session() as session, session.batch():
        for body in bodies:
            session.add_message(body)
    assert store.messages(session.id) == bodies
    assert store.get(session.id).messages == len(bodies) and store.problems() == []
    assert "damage" not in {entry.kind for entry in store.transcript(session.id)}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


loop = []
loop.append(loop)


UNSTORABLE = [
    float("nan"),
    float("inf"),
    b"bytes",
    {1: "key"},
    (1, 2),
    {1},
    object(),
    nested(5000),
    loop,
    "\ud83d\ude00",
]


@pytest.mark.parametrize("value", UNSTORABLE, ids=lambda value: type(value).__name__)
def test_what_json_would_change_is_refused_with_nothing_written(store, home, value):
    with store.create_session() as session, session.turn("go") as turn:
        before = files_of(home)
        calls = [lambda: turn.add_message(say([value])), lambda: turn.tool_call("t", [value])]
        for call in [*calls, lambda: session.add_data("d", value), lambda: turn.checkpoint(value)]:
            with pytest.raises(InvalidInputError):
                call()
        assert files_of(home) == before


def test_a_body_over_the_limit_is_refused(store, home, monkeypatch):
    monkeypatch.setattr("namzu_store.values.MAX_BODY", 6 << 20)
    with store.create_session() as session:
        before = files_of(home)
        with pytest.raises(InvalidInputError, match="limit"):
            session.add_message(BIG * 2)
        assert files_of(home) == before
