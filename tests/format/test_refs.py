"""External references that other programs wrote."""

import json

import pytest

from namzu_store import ExternalRef
from namzu_store.format import refs
from tests.logs import Log
from tests.support import run


@pytest.mark.parametrize("kind", ["thread", "ticket", ""])
def test_a_reference_of_any_kind_is_indexed_listed_and_shown(reader, home, kind):
    ref, log = ExternalRef("desk", "T-1", kind), Log(home)
    written = {"protocol": "desk", "kind": kind, "externalId": "T-1"}
    log.add("session_updated", externalRefs={"add": [written]})
    reader.sync()
    log.turn("hello")  # the index goes on from its stored cursor
    reader.sync()

    (session,) = reader.sessions()
    assert (session.refs, session.turns) == ((ref,), 1)
    assert reader.find(ref) == session
    assert reader.verify() == []
    assert "desk:T-1" in run(home, "show", log.id).stdout
    listed = json.loads(run(home, "ls", "--json").stdout)
    assert listed[0]["refs"] == [{"protocol": "desk", "external_id": "T-1", "kind": kind}]

    log.add("session_updated", externalRefs={"remove": [written]})
    reader.sync()
    assert reader.get(log.id).refs == ()


@pytest.mark.parametrize("prefix", ["", "a", 'a"', "a\\", "é"])
def test_a_key_range_holds_the_ids_with_its_prefix_and_no_others(prefix):
    low, high = refs.key_range("desk", "session", prefix)
    ids = ["a", "ab", 'a"]', "a\\b", "b", "été"]
    keys = [refs.key(ExternalRef("desk", id, kind)) for kind in ("session", "turn") for id in ids]
    found = [refs.external_id(key) for key in keys if low <= key <= high]
    assert found == [id for id in ids if id.startswith(prefix)]
