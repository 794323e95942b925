"""Checks for sources that change what they have written."""

import copy
import tempfile

import namzu_store
from namzu_store.transfer import import_history
from tests.transcripts import facts

WRONG = None, True, -1, 1e300, "", "\0\ud800", [], [None, [], {}], {"type": [], "time": 7}


def statuses(store, id):
    sql = "SELECT status FROM turns WHERE session_id = ? ORDER BY started_at"
    return [row["status"] for row in store.sql(sql, [store.get(id).id])]


def failures(store, id):
    sql = "SELECT call_id FROM tool_calls WHERE session_id = ? AND is_error ORDER BY call_id"
    return [row["call_id"] for row in store.sql(sql, [store.get(id).id])]


def import_as_if_fresh(store, source, id):
    """Import the folder `source` again, and require what a first import would give."""
    assert import_history(store, source, "source").unreadable == []
    with namzu_store.open(tempfile.mkdtemp(dir="."), durability="process") as fresh:
        import_history(fresh, source, "source")
        for look in (facts, statuses, failures):
            assert look(store, id) == look(fresh, id)


def with_wrong_types(value):
    """Copies of a JSON value, each with something else in one place."""
    yield from WRONG
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for wrong in with_wrong_types(value[key]):
                changed = copy.copy(value)
                changed[key] = wrong
                yield changed
