"""A session's turns by the page, and finding sessions by their tools."""

import sys

from tests.support import chat


def test_turns_page_as_a_transcript_does(store):
    with store.create_session("/work") as session:
        for n in range(5):
            with session.turn(f"question {n}", model="m") as turn:
                turn.add_usage(prompt_tokens=1, cost=n, model="b")
                turn.add_usage(prompt_tokens=1, cost=n)
    whole = store.turns(id := session.id)
    assert [(t.number, t.estimated_cost, t.models) for t in whole] == [
        (n + 1, 2 * n, ("b", "m")) for n in range(5)
    ]
    assert next(store.transcript(id, after=whole[3].seq)).text == "question 3"
    assert store.turns(id, after=whole[1].seq, limit=2) == whole[2:4]
    assert store.turns(id, after=whole[0].seq, before=whole[2].seq) == whole[1:2]
    assert store.turns(id, before=sys.maxsize, limit=2) == whole[3:]
    assert store.turns(id, after=whole[4].seq) == []


def test_sessions_are_found_by_a_tool_that_ran_or_failed(store):
    chat(store)
    with store.create_session("/work") as session, session.turn("go") as turn:
        turn.tool_result(turn.tool_call("Read", {}), "fine")
        call = turn.tool_call("Bash", {})
        assert not store.sessions(failed_tool="Bash")
        turn.tool_result(call, "no", is_error=True)
    found = [
        store.sessions(**{how: name})
        for how in ("tool", "failed_tool")
        for name in ("Read", "Bash")
    ]
    assert [len(sessions) for sessions in found] == [1, 1, 0, 1]
