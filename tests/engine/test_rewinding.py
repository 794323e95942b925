import random

import pytest

from namzu_store import InvalidInputError, NotFoundError, TurnStateError
from tests.support import contents, files_of, say


def exchange(session, prompt, answer):
    with session.turn(prompt, model="first") as turn:
        turn.add_usage(prompt_tokens=10)
        return turn.prompt_id, turn.add_message(say(answer))


def said(store, id, *, dead):
    return [e.text for e in store.transcript(id) if e.message_id and e.abandoned == dead]


def by_the_formats_rules(store, id):
    """The fold as the format's page gives it, with none of the library's code."""
    summary, slots, replaced = [], {}, {}
    for record in (line.data for line in store.records(id)):
        if record["type"] == "message":
            slots[record["messageId"]] = record["seq"], record["content"]
        elif record["type"] == "message_replaced":
            replaced[record["targetMessageId"]] = record["content"]
        elif record["type"] == "compaction":
            summary, end = record["summary"], record["replacesSeqRange"][1]
            kept = {key: slot for key, slot in slots.items() if key in record["keptMessageIds"]}
            slots = kept | {key: slot for key, slot in slots.items() if slot[0] > end}
    return summary + [replaced.get(key, body) for key, (_, body) in slots.items()]


def test_editing_the_first_prompt_keeps_the_title_the_tokens_and_the_old_words(store):
    with store.create_session() as session:
        prompt, _ = exchange(session, "Capital of Austria?", "Vienna")
        session.rewind(prompt)
        session.rewind(prompt)  # as a request that is sent again does
        assert store.messages(session.id) == []
        exchange(session, "Capital of Australia?", "Canberra")
    assert contents(store.messages(session.id)) == ["Capital of Australia?", "Canberra"]
    assert said(store, session.id, dead=True) == ["Capital of Austria?", "Vienna"]
    assert [e.name for e in store.transcript(session.id) if e.kind == "compaction"] == ["rewind"]
    found = store.get(session.id)
    assert (found.title, found.tokens, found.turns) == ("Capital of Austria?", 20, 2)
    (hit,) = store.search("Vienna")
    assert store.excerpt(session.id, hit.seq).entries[0].abandoned
    assert store.messages(fork := store.replay.fork(session.id)) == store.messages(session.id)
    assert store.get(fork).title == found.title


@pytest.mark.parametrize("named", [0, 1])
def test_a_regenerated_answer_has_its_own_model_and_usage_and_no_new_prompt(store, named):
    with store.create_session() as session:
        ids = exchange(session, "Pick a colour", "red")
        with session.regenerate(ids[named], model="second") as turn:
            assert contents(store.messages(session.id)) == ["Pick a colour"]
            turn.add_message(say("blue"))
            turn.add_usage(prompt_tokens=7)
    assert turn.prompt_id == ids[0] and len(store.search("colour")) == 1
    assert said(store, session.id, dead=False) == ["Pick a colour", "blue"]
    assert said(store, session.id, dead=True) == ["red"]
    assert [(t.model, t.tokens) for t in store.turns(session.id)] == [("first", 10), ("second", 7)]
    assert store.get(session.id).messages == 3


def test_a_turn_that_failed_is_tried_again_with_no_dead_branch(store):
    with store.create_session() as session:
        (failed := session.turn("hi")).fail("overloaded")
        with session.regenerate(failed.prompt_id) as turn:
            turn.add_message(say("hello"))
    assert [e.kind for e in store.transcript(session.id)] == ["prompt", "notice", "answer"]


def test_regenerating_after_a_tool_keeps_its_result_and_counts_it_once(store):
    with store.create_session() as session:
        with session.turn("go") as turn:
            turn.tool_result(turn.tool_call("ls"), "a.txt")
            answer = turn.add_message(say("one"))
        with session.regenerate(answer) as turn:
            turn.add_message(say("two"))
    assert contents(store.messages(session.id)) == ["go", None, "a.txt", "two"]
    assert store.get(session.id).tool_calls == 1 and said(store, session.id, dead=True) == ["one"]


def test_retrying_a_regenerated_turn_keeps_the_tools_result(store):
    with store.create_session() as session:
        with session.turn("pay") as turn:
            turn.tool_result(turn.tool_call("pay"), "paid")
            turn.add_message(say("first part"))
            answer = turn.add_message(say("second part"))
        (failed := session.regenerate(answer)).fail("overloaded")
        session.regenerate(failed.prompt_id).complete()
    assert contents(store.messages(session.id)) == ["pay", None, "paid"]
    assert store.get(session.id).tool_calls == 1
    assert said(store, session.id, dead=True) == ["first part", "second part"]


def test_regenerating_a_kept_answer_keeps_the_summary_and_brings_back_a_results_call(store):
    with store.create_session() as session:
        with session.turn("pay") as turn:
            turn.tool_result(turn.tool_call("pay"), "paid")
            answer = turn.add_message(say("done"))
        session.compact("summary", keep_last=1)
        session.regenerate(answer).complete()
    assert contents(store.messages(session.id)) == ["summary", None, "paid"]
    assert [e.text for e in store.transcript(session.id) if e.abandoned] == ["done"]


def test_an_open_turn_is_in_the_way_unless_nobody_will_end_it(store, home):
    with store.create_session() as session:
        opening = session.add_message(say("Welcome"))
        turn = session.turn("go")
        for state in ("running", "paused"):
            before = files_of(home)
            for call in (session.rewind, session.regenerate):
                with pytest.raises(TurnStateError, match=state):
                    call(turn.prompt_id)
            assert files_of(home) == before
            turn.pause("wait") if state == "running" else session.resume_turn()
    with store.resume(session.id) as session:
        with pytest.raises(NotFoundError):
            session.rewind("nope")
        with pytest.raises(InvalidInputError, match="nothing to answer"):
            session.regenerate(opening)
        session.rewind(turn.prompt_id)
    assert store.get(session.id).status == "idle"
    assert contents(store.messages(session.id)) == ["Welcome"]


def test_a_checkpoint_on_a_dead_branch_still_gives_that_branch(store):
    with store.create_session() as session:
        with session.turn("old") as turn:
            point = turn.checkpoint()
        session.rewind(turn.prompt_id)
    assert contents(store.replay.prepare(session.id, point.id).messages) == ["old"]


def test_going_back_past_a_compaction_restores_what_it_dropped_and_stores_that_once(store):
    with store.create_session() as session:
        _, long = exchange(session, "one", "secret " * 5000)
        second, _ = exchange(session, "two", "2")
        session.compact("of the dead branch too")
        session.rewind(second)
        assert contents(store.messages(session.id)) == ["one", "secret " * 5000]
        size = (log := store.files(session.id).log).stat().st_size
        for _ in range(3):
            session.rewind(session.add_message("again"))
        assert log.stat().st_size < size + 10_000 and len(list(log.parent.rglob("*.txt"))) == 1
        assert len(store.search("secret")) == 1
        session.replace_message(long, say("removed"))
    assert contents(store.messages(session.id)) == ["one", "removed"]
    assert store.search("secret") == [] and store.verify() == []


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_edits_gives_the_context_and_marks_of_a_tree(reader, monkeypatch, seed):
    monkeypatch.setattr("namzu_store.engine.reading._FOLDED_WHOLE_UP_TO", 0)
    monkeypatch.setattr("namzu_store.engine.rewinding._MOST_INLINE", 10**6)
    rng, session = random.Random(seed), reader.create_session()
    context, path, addressable = [], [], []  # of texts
    ids, at_birth = {}, {}

    def add(text, message_id):
        ids[text], at_birth[text] = message_id, (context[:], path[:])
        for texts in (context, path, addressable):
            texts.append(text)

    with session, session.batch():
        for n in range(30):
            choice, target = rng.random(), rng.choice([*ids][-rng.choice([3, 99]) :] or [None])
            if choice < 0.5 or target is None:
                prompt, answer = exchange(session, f"q{n}", f"a{n}")
                add(f"q{n}", prompt), add(f"a{n}", answer)
            elif choice < 0.65:
                session.compact(f"s{n}", keep_last=2)
                addressable = addressable[-2:]
                context = [f"s{n}", *[text for text in context if text[0] != "s"][-2:]]
            else:
                again = choice < 0.8
                keeps = [target] * (again and target[0] == "q")
                path = at_birth[target][1] + keeps
                if target in addressable and addressable.index(target) + len(keeps) >= again:
                    context = context[: context.index(target)] + keeps
                elif target in addressable:  # its prompt was compacted away, or is a copy
                    before = context[: context.index(target)]
                    context = [text for text in before if text != path[-1]] + path[-1:]
                else:
                    context = at_birth[target][0] + keeps
                turn = session.regenerate(ids[target]) if again else session.rewind(ids[target])
                last = [r.data for r in reader.records(session.id) if r.type == "compaction"]
                addressable = context[len(last[-1]["summary"]) if last else 0 :]
                if turn:
                    add(f"a{n}", turn.add_message(say(f"a{n}")))
                    turn.complete()
            assert contents(reader.messages(session.id)) == context
            assert contents(reader.messages(session.id, last=3)) == context[-3:]
            assert contents(by_the_formats_rules(reader, session.id)) == context
            assert said(reader, session.id, dead=False) == path
            summaries = [e for e in reader.transcript(session.id) if e.kind == "compaction"]
            live = [e.text for e in summaries if not (e.name or e.abandoned)]
            assert live[-1:] == [text for text in context if text[0] == "s"]
