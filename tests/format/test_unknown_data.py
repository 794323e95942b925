"""Records that this version does not know."""

import pytest

from namzu_store import NewerFormatError
from tests.logs import Log
from tests.support import kinds


def test_unknown_types_and_fields_and_odd_payloads_are_passed_over(home, reader):
    log = Log(home, surprise={"a": 1}).add("from_the_future", content=5).turn("hi")
    log.add("session_updated", title=17, archived=False).add("token_usage_updated", usage="lots")
    log.add("tool_completed", toolUseId="x", toolName="t", durationMs=10**400, result=None)
    assert kinds(reader) == []
    assert (reader.get(log.id).records, reader.get(log.id).title) == (9, "hi")


@pytest.mark.parametrize("newer", ["line", "fact"])
def test_newer_data_says_to_upgrade_and_is_never_appended_to(home, reader, newer):
    log = Log(home).turn("hi")
    if newer == "line":
        log.add("message", v=2)
    else:
        log.add("audit", action="namzu_store.session", reason='{"schemaVersion": 2, "tags": ["x"]}')
    before = log.turn("later").path.read_bytes()
    (problem,) = reader.sync().problems
    assert problem.kind == "newer_format" and "upgrade" in problem.detail
    assert reader.get(log.id).tags == ()
    for refused in (reader.resume, reader.messages, reader.repair):
        with pytest.raises(NewerFormatError) as error:
            refused(log.id)
        assert (error.value.found, error.value.supported) == (2, 1)
    assert log.path.read_bytes() == before
