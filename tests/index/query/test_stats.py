"""Totals of usage."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from namzu_store import InvalidInputError
from tests.logs import Log, usage
from tests.support import answers, chat, rebuilt_answers, say


def tokens(rows):
    return {row.key: row.tokens for row in rows}


def test_stats(home, reader):
    log = Log(home).turn("a", model="x", tokens=100, cost=1)
    log.at = "2026-01-02T00:00"
    log.start("b", model="y")
    log.tool("sh", {}, "no", is_error=True)
    log.tool("sh", {}, "yes", call="c2")
    log.end(tokens=50, cost=2)

    def rows(by, **filters):
        return [
            (r.key, r.turns, r.tokens, r.cost, r.tool_errors) for r in reader.stats(by, **filters)
        ]

    assert rows("day") == [("2026-01-01", 1, 100, 1, 0), ("2026-01-02", 1, 50, 2, 1)]
    assert rows("project") == [("p", 2, 150, 3, 1)]
    assert rows("model", since="2026-01-02") == rows("model", model="y") == [("y", 1, 50, 2, 1)]
    assert rows("tool") == [("sh", 1, None, None, 1)]


def test_each_call_counts_on_its_own_model(store):
    with store.create_session() as session, session.turn("a", model="big-model") as turn:
        turn.add_usage(prompt_tokens=100, cached_tokens=60, cache_write_tokens=10)
        turn.add_message(say(None, toolCalls=[{"id": "c", "function": {"name": "sh"}}]))
        turn.add_usage(prompt_tokens=7, completion_tokens=3, model="small-model")
        turn.tool_result("c", "no", is_error=True)
    big, small = store.stats("model")
    assert (big.key, big.turns, big.tokens, big.tool_calls) == ("big-model", 1, 100, 0)
    assert (big.prompt_tokens, big.cached_tokens, big.cache_write_tokens) == (100, 60, 10)
    assert (small.turns, small.tokens, small.completion_tokens, small.tool_errors) == (0, 10, 3, 1)
    assert [s.id for s in store.sessions(model="small-model")] == [session.id]
    assert store.sql("select model, tokens from usage order by tokens") == [
        {"model": "small-model", "tokens": 10},
        {"model": "big-model", "tokens": 100},
    ]


def test_a_turn_without_a_model_takes_that_of_its_first_call(store):
    with store.create_session() as session, session.turn("a") as turn:
        turn.add_usage(prompt_tokens=1, model="x")
    assert [(r.key, r.turns) for r in store.stats("model")] == [("x", 1)]


def test_part_of_a_name_finds_models_only_where_none_has_that_whole_name(store):
    for view, model in ((store, "sol"), (store, "sol-mini"), (store.for_tenant("t"), "Sol-max")):
        with view.create_session() as session, session.turn("a", model=model) as turn:
            turn.add_usage(prompt_tokens=len(model))
    assert tokens(store.stats("model", model="sol")) == {"sol": 3}
    assert tokens(store.stats("model", model="sol-m")) == {"sol-mini": 8, "Sol-max": 7}
    assert tokens(store.for_tenant("t").stats("model", model="sol")) == {"Sol-max": 7}
    assert store.stats(model="%") == store.sessions(model="s_l") == []


def test_a_closed_month_never_changes_when_a_paused_turn_resumes(home, reader):
    log = Log(home, at="2026-01-31T23:00")
    log.start("a")
    log.add("token_usage_updated", **usage(100, 1))
    log.add("tool_executing", toolUseId="asked", toolName="sh", input={})
    log.add("turn_paused")
    (january,), tools = reader.stats("month"), reader.stats("tool")
    log.at = "2026-02-02T09:00"
    log.add("turn_resuming")
    log.add("tool_completed", toolUseId="asked", toolName="sh", result="", isError=True)
    log.tool("sh", {}, "fine")
    log.add("token_usage_updated", **usage(130, 1.5))
    log.end(tokens=135, cost=1.75)
    reader.sync()
    again, february = reader.stats("month")
    assert again == january and reader.stats("tool", until="2026-02-01") == tools
    assert (february.turns, february.tokens, february.cost) == (0, 35, 0.75)
    assert (february.tool_calls, february.tool_errors) == (1, 1)


def test_a_settlement_below_the_running_total_corrects_it(home, reader):
    log = Log(home)
    log.start("a")
    log.add("token_usage_updated", **usage(100, 1))
    log.end(tokens=80, cost=0.5)
    (day,) = reader.stats()
    assert (day.tokens, day.cost) == (80, 0.5) == (reader.get(log.id).tokens, day.estimated_cost)


def test_a_fork_adds_only_what_is_its_own(store, tmp_path):
    with store.create_session() as session, session.turn("a", model="m") as turn:
        turn.tool_result(turn.tool_call("sh"), "no", is_error=True)
        turn.add_usage(prompt_tokens=10, cost=1)
    before = store.stats(), store.stats("tool")
    fork = store.replay.fork(session.id, "emergency")
    assert (store.stats(), store.stats("tool")) == before
    assert (store.get(fork).title, store.get(fork).estimated_cost) == ("a", 0)
    with store.resume(fork) as writer, writer.turn("b", model="m") as turn:
        turn.tool_result(turn.tool_call("sh"), "yes")
        turn.add_usage(prompt_tokens=5, cost=1)
    assert [turn.inherited for turn in store.turns(fork)] == [True, False]
    (row,) = warm = store.stats("model")
    assert (row.turns, row.tokens, row.tool_calls, row.tool_errors) == (2, 15, 2, 1)
    store.archive.put(fork, tmp_path / "cold")
    assert store.stats("model") == warm


def test_rows_by_what_sessions_have_in_common(store):
    ids = [
        chat(store, "one", "/a/shop", agent="x"),
        chat(store, "two", "/b/shop", agent="x"),
        chat(store.for_tenant("acme"), "three", "/b/shop", agent="y"),
        chat(store, "four", "/blog", agent="y"),
    ]
    assert tokens(store.stats("agent")) == {"x": 20, "y": 20}
    assert tokens(store.stats("tenant")) == {None: 30, "acme": 10}
    assert {row.key: row.name for row in store.stats("session", agent="x")} == {
        ids[0]: "one",
        ids[1]: "two",
    }
    assert tokens(store.stats("session", session=ids[3][-8:])) == {ids[3]: 10}
    names = {row.name for row in store.stats("project")}
    assert names == {"shop in /a", "shop in /b", "shop in /b of acme", "blog"}


def test_today_and_yesterday_are_those_of_the_zone(store):
    zone = "Pacific/Kiritimati"
    midnight = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0, microsecond=0)
    with store.create_session() as session, session.turn("a") as turn:
        turn.add_usage(prompt_tokens=1, at=midnight)
        turn.add_usage(prompt_tokens=10, at=midnight - timedelta(seconds=1))
        turn.add_usage(prompt_tokens=100, at=midnight - timedelta(days=1, seconds=1))
    assert sum(tokens(store.stats(tz=zone, since="today")).values()) == 1
    assert sum(tokens(store.stats(tz=zone, since="yesterday", until="today")).values()) == 10
    with pytest.raises(InvalidInputError, match="not a time zone"):
        store.stats(tz="../etc/passwd")


@pytest.mark.parametrize(
    "zone", ["UTC", "Europe/Paris", "Asia/Kathmandu", "Australia/Lord_Howe", "America/St_Johns"]
)
def test_any_span_in_any_zone_is_the_sum_of_its_calls(store, zone):
    dice, rules, calls = random.Random(zone), ZoneInfo(zone), []
    start = datetime(2026, 3, 7, tzinfo=UTC)  # all but two change their clocks within a month

    def moment():
        day, hour = dice.choice([0, 1, 21, 22, 24, 25, 28, 29]), dice.randrange(24)
        return start + timedelta(day, hours=hour, seconds=dice.randrange(3600))

    for _ in range(3):
        with store.create_session() as session, session.batch(), session.turn("a") as turn:
            for _ in range(150):
                calls.append((moment(), dice.randrange(1, 1000)))
                turn.add_usage(prompt_tokens=calls[-1][1], at=calls[-1][0], model="m")
    names = {
        "day": lambda day: str(day),
        "week": lambda day: str(day - timedelta(day.weekday())),
        "month": lambda day: str(day)[:7],
    }
    for by in [*names] * 10:
        since = dice.choice(calls)[0]
        until = dice.choice([moment(), since + timedelta(seconds=1), start + timedelta(40)])
        expected = Counter()
        for at, count in calls:
            if since <= at < until:
                expected[names[by](at.astimezone(rules).date())] += count
        assert tokens(store.stats(by, tz=zone, since=since, until=until)) == expected


def test_a_month_as_a_limit_is_its_first_day_in_the_zone(store):
    with store.create_session() as session, session.turn("a") as turn:
        for count, hour in ((1, 21), (10, 23)):
            turn.add_usage(prompt_tokens=count, at=datetime(2025, 9, 30, hour, tzinfo=UTC))
    rows = store.stats("month", tz="Europe/Paris", since="2025-10", until="2025-11")
    assert tokens(rows) == {"2025-10": 10}
    with pytest.raises(InvalidInputError, match="'2025-13' is not a time"):
        store.stats(since="2025-13")


@pytest.mark.parametrize("seed", range(4))
def test_totals_that_are_kept_up_write_by_write_are_those_of_a_rebuild(store, home, seed):
    luck, second_ago = random.Random(seed), datetime.now(UTC) - timedelta(seconds=1)
    with store.create_session("/work") as session:
        for _ in range(6):
            with session.turn("go", model=luck.choice(["unknown", "gpt-4o"])) as turn:
                calls = []
                for _ in range(12):
                    match luck.choice(["usage", "usage", "answer", "call", "result"]):
                        case "usage":
                            turn.add_usage(
                                prompt_tokens=luck.choice([0, 1000]),
                                model=luck.choice([None, "gpt-4o-mini", "home-made"]),
                                cost=luck.choice([None, 0.1, 0.7]),
                                at=luck.choice(
                                    [None, datetime(2026, 3, 2, tzinfo=UTC), second_ago]
                                ),
                            )
                        case "answer":
                            turn.add_message({"role": "assistant", "content": "so"})
                        case "result" if calls:
                            turn.tool_result(calls.pop(0), "x", is_error=luck.random() < 0.5)
                        case _:
                            calls.append(turn.tool_call("Bash", {}))
                    store.stats()
    assert answers(store) == rebuilt_answers(home)
