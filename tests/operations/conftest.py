import pytest

from namzu_store import RefusedError
from tests.support import files_of, say


@pytest.fixture
def refuses(home):
    """Checks that a call is refused for a reason, and changes nothing on disk."""

    def check(reason, call, *given, **named):
        before = files_of(home)
        with pytest.raises(RefusedError) as error:
            call(*given, **named)
        assert (error.value.reason, files_of(home)) == (reason, before)
        return error.value

    return check


@pytest.fixture
def worked(store):
    with store.create_session(title="Pay") as session:
        with session.turn("first") as turn:
            for _ in range(3):
                turn.add_message(say("thinking"))
            old = turn.checkpoint()
        turn = session.turn("pay both")
        calls = [{"id": id, "function": {"name": "pay", "arguments": "{}"}} for id in "ab"]
        turn.add_message(say("paying", toolCalls=calls))
        turn.tool_result("a", "declined", is_error=True)
        turn.tool_result(turn.tool_call("pay", call_id="a"), "paid")
        point = turn.checkpoint({"step": 2})
        turn.add_message(say("after the checkpoint"))
    return session.id, old, point
