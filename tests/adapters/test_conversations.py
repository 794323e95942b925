"""What every adapter is built on, used as one outside this package would use it."""

import asyncio
import json
import random
from unittest.mock import patch

import pytest

import namzu_store
from namzu_store import (
    AmbiguousIdError,
    ExternalRef,
    InvalidInputError,
    RefusedError,
    ToolResponse,
    values,
)
from namzu_store.adapters import Conversation, ReadableMessage
from tests.support import chat, contents, files_of, on_disk, say, shown


def tell(conversation, *messages):
    def plan(change):
        ids = change.add(messages)
        change.save(len(ids))
        return ids

    return conversation.write(plan)


def answer(text, tokens=10, **more):
    return ReadableMessage(say(text), model="m", usage=[{"prompt_tokens": tokens}], **more)


def saved(conversation):
    return [entry.value for entry in conversation.saved()][::-1]


def statuses(store, name):
    return store.get(name).status, [turn.status for turn in store.turns(name)]


@pytest.fixture
def c1(store):
    return Conversation(store, "sixth", "c1")


def test_writes_in_parts_make_one_turn(store, c1):
    tell(c1, "hello")
    tell(c1, answer("hi"), ReadableMessage("a reminder", is_prompt=False))
    c1.write(lambda change: change.add_usage(model="other", prompt_tokens=5))
    session = store.get("c1")
    assert (session.id, session.agent, session.title, session.turns) == (c1.id, "sixth", "hello", 1)
    assert {row.key: row.tokens for row in store.stats("model")} == {"m": 10, "other": 5}
    assert saved(c1) == [1, 2]


def test_a_plan_that_raises_or_changes_nothing_writes_nothing(store, home, c1):
    def plan(change):
        change.add(["lost"])
        raise KeyError

    assert c1.write(lambda change: change.is_new) and c1.id is None and saved(c1) == []
    for _ in range(2):
        before = [files_of(home), c1.id and store.files(c1.id).log.read_bytes()]
        with pytest.raises(KeyError):
            c1.write(plan)
        assert (
            store.files(c1.id).log.read_bytes() == before[1]
            if c1.id
            else files_of(home) == before[0]
        )
        tell(c1, "hello")


def test_a_write_that_is_refused_halfway_leaves_nothing(store, c1):
    def plan(change):
        change.remove(ids[1:])
        change.wait("why")
        change.save("x" * 2**21)

    ids = tell(c1, "hello", answer("hi"))
    before = store.files(c1.id).log.read_bytes()
    with patch.object(values, "MAX_BODY", 2**20), pytest.raises(InvalidInputError, match="limit"):
        c1.write(plan)
    assert store.files(c1.id).log.read_bytes() == before and store.get("c1").status == "idle"
    tell(c1, "more")


def test_waiting_is_a_pending_decision_that_an_answer_resolves_and_a_prompt_cancels(store, c1):
    tell(c1, "hello", answer("may I?"))
    for question in "ab":
        c1.write(lambda change, asked=question: change.wait("approval", {"question": asked}))
    c1.write(lambda change: change.save("only state"))
    assert statuses(store, "c1") == ("awaiting_hitl", ["paused"])
    assert [d.request["question"] for d in store.replay.pending_decisions(c1.id)] == ["a", "b"]
    assert store.archive.retain(keep_per_project=0, dry_run=True) == []
    c1.write(lambda change: (change.add([answer("and now?")]), change.wait("again")))
    tell(c1, "never mind")
    assert statuses(store, "c1") == ("idle", ["cancelled", "completed"])
    assert [d.status for d in store.replay.decisions(c1.id)] == ["resolved", "resolved", "expired"]
    assert (store.get("c1").tokens, store.get("c1").messages) == (20, 4)


def test_a_failure_shows_until_a_retry_answers(store, c1):
    tell(c1, "hello")
    c1.write(lambda change: change.fail(TimeoutError("slow")))
    assert statuses(store, "c1") == ("failed", ["failed"])
    assert shown(store, c1.id) == [
        ("prompt", "hello"),
        ("notice", "The turn failed: TimeoutError: slow"),
    ]
    tell(c1, answer("hi"))
    assert statuses(store, "c1") == ("idle", ["completed"])
    c1.write(lambda change: change.fail(asyncio.CancelledError()))
    assert statuses(store, "c1") == ("idle", ["cancelled"])


def test_inherited_messages_count_in_no_total_and_what_follows_them_does(store, c1):
    tell(c1, ReadableMessage("old", inherited=True), answer("paid", inherited=True))
    tell(c1, answer("new", 7))
    assert [(row.turns, row.tokens) for row in store.stats()] == [(1, 7)]


@pytest.mark.parametrize("seed", range(6))
def test_the_context_follows_any_changes_and_each_message_is_paid_once(store, c1, seed):
    rng, histories, paid = random.Random(seed), [[]], 0

    def new(number):
        key = f"m{number}"
        return rng.choice([ReadableMessage(key, key), answer(key, id=key)])

    for number in range(50):
        now, step = histories[-1], rng.choice("aaaremtcwfu")
        if step in "at":
            base, message = now if step == "a" else rng.choice(histories), new(number)
            now, paid = [*base, message], paid + 10 * bool(message.usage)
            call = ("add", [message]) if step == "a" else ("reset", now)
        elif step in "rm":
            gone = now[-2:] if step == "r" else rng.sample(now, len(now) // 2)
            now, call = [m for m in now if m not in gone], ("remove", [m.id for m in gone])
        elif step == "e" and now:
            edited = rng.choice(now)._replace(body=say(f"edit {number}"))
            now, call = [edited if m.id == edited.id else m for m in now], ("replace", edited)
        elif step == "c":
            now, call = [], ("remove", None)
        elif now:
            call = {"w": ("wait", "why"), "f": ("fail", "why"), "u": ("resume",)}[step]
        else:
            continue
        c1.write(lambda change, call=call: getattr(change, call[0])(*call[1:]))
        histories.append(now)
        wanted = [m.body if isinstance(m.body, str) else m.body["content"] for m in now]
        assert (contents(store.messages(c1.id)) if c1.id else []) == wanted
    assert store.get("c1").tokens == paid


def test_a_derived_title_gives_way_to_a_persons(store, c1):
    tell(c1, "hello")
    c1.write(lambda change: change.rename("by a model", derived=True))
    assert store.get("c1").title == "by a model"
    with store.resume("c1") as session:
        session.rename("mine")
    c1.write(lambda change: change.rename("by a model", derived=True))
    assert store.get("c1").title == "mine"
    c1.write(lambda change: change.rename(None))
    assert store.get("c1").title == "hello"


@pytest.mark.parametrize("is_taken_over", [False, True])
def test_another_writer_cannot_change_what_the_model_would_not_see(store, c1, is_taken_over):
    if is_taken_over:
        with store.create_session() as session:
            session.add_ref(c1.ref)
    _, said = tell(c1, "hello", answer("hi"))
    with store.resume(c1.id) as session:
        session.add_message("a note")
        for change in (
            lambda: session.replace_message(said, say("no")),
            lambda: session.rewind(said),
            lambda: session.regenerate(said),
            lambda: session.compact("short"),
        ):
            with pytest.raises(RefusedError, match="redact"):
                change()
    assert contents(store.messages(c1.id)) == ["hello", "hi", "a note"]


def test_a_reference_that_was_added_is_honoured_until_it_is_given_up(store, home, c1):
    tell(c1, "hello")
    other = Conversation(store, "sixth", "other")
    assert other.id is None
    with namzu_store.open(home) as elsewhere, elsewhere.resume(c1.id) as session:
        session.add_ref(other.ref)
    tell(other, "more", "and more")
    assert saved(c1) == [1, 2] and len(Conversation.all(store, "sixth")) == 1
    assert Conversation(store.for_tenant("t"), "sixth", "other").id is None
    with store.resume(c1.id) as session:
        session.remove_ref(other.ref)
    assert saved(other) == []


@pytest.mark.parametrize("prefix", [(), ("app", "user")])
def test_a_fork_carries_the_state_and_is_named_by_its_id(store, prefix, caplog):
    source = Conversation(store, "sixth", (*prefix, "c1") if prefix else "c1")
    first, second = tell(source, "hello", answer("hi"))
    tell(source, "later")
    fork_id = store.replay.fork("c1", at_message=second)
    fork = Conversation(store, "sixth", (*prefix, fork_id) if prefix else fork_id)
    fork.write(lambda change: change.remove([second]))
    tell(fork, answer("again", 1))
    assert (fork.id, saved(fork), saved(source)) == (fork_id, [2, 1], [2, 1])
    assert contents(store.messages(fork_id)) == ["hello", "again"]
    assert store.get(fork_id).title == "hello" and store.stats()[0].tokens == 11
    assert {one.name for one in Conversation.all(store, "sixth", prefix)} == {
        source.name,
        fork.name,
    }
    plain = store.replay.fork("c1", at_message=first)
    assert f"fork at {second}" in caplog.text and store.get(plain).refs == ()
    assert contents(store.messages(plain)) == ["hello"]
    call = say(None, toolCalls=[{"id": "c", "function": {"name": "f", "arguments": "{}"}}])
    tell(source, call)
    plain = store.replay.fork("c1", mutations=[ToolResponse("c", "made up")])
    assert "would not see" in caplog.text and contents(store.messages(plain))[-1] == "made up"


def test_a_cold_conversation_is_listed_as_it_is_and_restored_when_it_is_used(store, c1, tmp_path):
    tell(c1, "hello")
    for use in (saved, lambda conversation: tell(conversation, "back")):
        store.archive.put(c1.id, tmp_path / "cold")
        (listed,) = Conversation.all(store, "sixth")
        assert list(listed.saved(restore=False)) == [] and listed.session().status == "archived"
        assert use(c1) and store.get("c1").status == "idle"


def test_a_child_hangs_from_its_parent_and_is_deleted_with_it(store, home, c1):
    tell(Conversation(store, "sixth", ("c1", "below"), parent=c1, description="help"), "zebrafish")
    assert [child.title for child in store.children(c1.id)] == ["zebrafish"]
    tell(Conversation(store, "sixth", ("c1", "not yet indexed"), parent=c1), "zebrafish")
    c1.delete()
    assert on_disk(home, "zebrafish") == []


def test_an_id_of_any_protocol_names_a_session_if_it_is_the_only_one(store, home):
    first = chat(store, ref=ExternalRef("slack", "17"))
    second = chat(store, ref=ExternalRef("z", json.dumps(["app", 'c"1'])))
    assert (store.get("17").id, store.get('c"1').id, store.get("app")) == (first, second, None)
    assert store.for_tenant("t").get("17") is None
    with namzu_store.open(home, short_ids=False) as strict:
        assert strict.get("17") is None
    chat(store, ref=ExternalRef("web", "17"))
    with pytest.raises(AmbiguousIdError):
        store.get("17")


def test_a_short_number_never_names_a_conversation_by_the_end_of_its_id(store, c1):
    tell(c1, "hello")
    assert (store.delete(c1.id[-2:]), store.get(c1.id[:5])) == ([], None)
    assert store.get(c1.id[-6:]).id == c1.id


def test_a_name_that_fits_several_says_whose_they_are(store, c1):
    tell(c1, "hello")
    tell(Conversation(store.for_tenant("acme"), "seventh", "c1"), "hello")
    with pytest.raises(AmbiguousIdError, match=r"\(seventh, tenant acme\)"):
        store.get("c1")


def test_a_fork_waits_where_its_source_did(store, c1):
    tell(c1, "hello", answer("hi"))
    asking = c1.write(
        lambda c: (c.add(["again"]), c.wait("approval", {"question": "may I?"}), c.save("asked"))
    )[0][0]
    tell(c1, answer("done"))
    fork_id = store.replay.fork("c1", at_message=asking)
    (decision,) = store.replay.pending_decisions()
    assert (decision.session_id, decision.request["question"]) == (fork_id, "may I?")
    assert store.get(store.replay.fork("c1")).status == "idle"
    tell(Conversation(store, "sixth", fork_id), answer("done too"))
    assert contents(store.messages(fork_id)) == ["hello", "hi", "again", "done too"]
    assert (store.get(fork_id).status, store.get(fork_id).tokens) == ("idle", 10)


def test_usage_with_a_vendors_names_is_refused_with_the_right_ones(c1):
    with pytest.raises(InvalidInputError, match="no 'input_tokens': use prompt_tokens"):
        tell(c1, ReadableMessage(say("hi"), usage=[{"input_tokens": 5}]))


@pytest.mark.parametrize("flag", ["isError", "is_error"])
def test_a_tools_message_tells_of_its_failure(store, c1, flag):
    call = say(None, tool_calls=[{"id": "c", "function": {"name": "f", "arguments": "{}"}}])
    tell(c1, "hello", call, {"role": "tool", "tool_call_id": "c", "content": "no", flag: True})
    assert (store.stats()[0].tool_calls, store.stats()[0].tool_errors) == (1, 1)
