"""What any source's events come to."""

from namzu_store import ExternalRef
from namzu_store.format import spend
from namzu_store.transfer.importers.events import (
    Bookmark,
    Call,
    Context,
    Message,
    Parent,
    Rewind,
    RunningCost,
    Title,
)
from tests.support import contents, say
from tests.transcripts import moment

DAY = "2026-03-0{}T10:00:00.000Z".format


def turn(name, at=None, model="gpt-4o", prompt=1000, **more):
    at = at or moment(0)
    return [
        Message(f"{name}?", at, {"role": "user", "content": f"{name}?"}, True, **more),
        Message(f"{name}!", at, say(f"{name}!"), model=model, **more),
        *([] if more.get("is_inherited") else [Call(str(name), at, model, spend.of_call(prompt))]),
    ]


def keys(*names):
    return [f"{name}{mark}" for name in names for mark in "?!"]


def estimates(rows):
    return {row.key: round(row.estimated_cost, 6) for row in rows}


def test_a_call_that_grows_between_imports_stays_one_call(store, record):
    record(turn("a", prompt=10))
    assert [record(turn("a", prompt=25))[1] for _ in "12"] == ["updated", "unchanged"]
    assert store.sql("select tokens from usage") == [{"tokens": 25}]


def test_a_recorded_total_falls_on_the_days_and_models_of_its_calls(store, record):
    calls = [*turn("a", DAY(1)), *turn("b", DAY(2), prompt=3000), *turn("c", DAY(2), "o3")]
    record(calls)
    id, _ = record([*calls, RunningCost(7, {"gpt-4o": 4, "o3": 2, "titler": 1})])
    assert estimates(store.stats("model")) == {"gpt-4o": 4, "o3": 2, "titler": 1}
    assert estimates(store.stats()) == {"2026-03-01": 1, "2026-03-02": 6}
    assert (store.get(id).cost, store.get(id).estimated_cost) == (7, 7)


def test_only_calls_outside_a_recorded_total_are_estimated(store, record, tmp_path):
    def child(name, at):
        return record(
            turn(name, at, "homemade"), name, parent=Parent(ExternalRef("codex", "s"), at)
        )

    early, _ = child("early", DAY(2))
    assert store.get(early).unpriced_tokens == 1000
    covered = [*turn("old", DAY(1)), *turn("a", DAY(2)), RunningCost(5, since=DAY(2))]
    id, _ = record(covered)
    outliving, _ = child("outliving", DAY(3))
    top = store.tree(id)[0]
    assert (top.total_cost, top.total_estimated_cost, top.total_unpriced_tokens) == (5, 5.0025, 0)
    assert store.get(outliving).estimated_cost == 0
    record([*covered, *turn("b", DAY(4))])
    child("late", DAY(5))
    top = store.tree(id)[0]
    assert (top.total_estimated_cost, top.total_unpriced_tokens) == (5.005, 1000)
    warm = store.stats()
    store.archive.put(id, tmp_path / "cold")
    assert store.stats() == warm


def test_inherited_turns_are_shown_but_neither_counted_nor_a_title(store, record):
    id, _ = record([*turn("theirs", is_inherited=True), *turn("own")])
    assert (store.get(id).title, len(store.messages(id))) == ("own?", 4)
    assert [(row.turns, row.turns_without_usage) for row in store.stats()] == [(1, 0)]


def test_a_turn_counts_on_the_branch_that_it_ends_on(store, record):
    id, _ = record([*turn("a", branch="main"), *turn("b", prompt=5, branch="fix"), *turn("c")])
    assert {row.key: row.tokens for row in store.stats("branch")} == {"main": 1000, "fix": 1005}
    assert [s.branch for s in store.sessions(branch="main")] == ["fix"]
    assert [row.tokens for row in store.stats(branch="main", session=id)] == [1000]


def test_the_last_title_holds_until_the_user_names_the_session(store, record):
    for title in ("one", "two", "one"):
        id, _ = record([*turn("a"), Title(title)])
        assert store.get(id).title == title
    with store.resume(id) as writer:
        writer.rename("mine")
    record([*turn("a"), Title("three")])
    assert store.get(id).title == "mine"


def test_the_context_follows_rewinds_and_returns_and_keeps_the_users_messages(store, record):
    both = [*turn("a"), *turn("b"), Rewind("r", moment(0), "a!"), *turn("c")]
    id, _ = record([*both, Context(keys("a", "c"))])
    assert record([*both, Context(keys("a", "c"))])[1] == "unchanged"
    assert contents(store.messages(id)) == keys("a", "c")
    kinds = [entry.kind for entry in store.transcript(id)]
    assert kinds == ["prompt", "answer"] * 2 + ["compaction", "prompt", "answer"]
    record([*both, *turn("d"), Context(keys("a", "b", "d"))])
    assert contents(store.messages(id)) == keys("a", "b", "d")
    with store.resume(id) as writer:
        writer.add_message("mine")
    record([*both, *turn("d"), Context(keys("a"))])
    assert contents(store.messages(id)) == [*keys("a"), "mine"]


def test_an_import_after_each_rewind_does_not_make_the_log_grow_with_the_square(store, record):
    events, alive = [event for n in range(300) for event in turn(n)], keys(*range(300))
    for number in range(25):
        events += turn(f"dead {number}")
        id, _ = record([*events, Context(alive)])
    fresh, _ = record([*events, Context(alive)], "fresh")
    assert store.files(id).log.stat().st_size < 1.55 * store.files(fresh).log.stat().st_size
    assert store.messages(id) == store.messages(fresh)


def test_an_import_goes_on_from_a_bookmark_until_someone_else_writes(store, record):
    start = [event for n in range(60) for event in turn(n)]
    id, _ = record([*start, Bookmark(b"here"), *turn("a", prompt=1)])
    tail, asked = [*turn("a", prompt=5), Bookmark(b"on"), *turn("b")], []

    def resume(state):
        asked.append(state)
        return tail

    record([], resume=resume)
    assert (asked, store.get(id).turns, store.get(id).tokens) == ([b"here"], 62, 61_005)
    with store.resume(id) as writer:
        writer.rename("mine")
    assert record([*start, *tail], resume=resume)[1] == "unchanged" and asked == [b"here"]
