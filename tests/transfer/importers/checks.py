"""Checks that hold for every source whose files grow line by line."""

import random
import tempfile

import namzu_store
from namzu_store.transfer import import_history
from tests.transcripts import facts
from tests.work import Meter

_ODD_VALUES = (None, 7, -1.5, 10**30, True, "", "\ud83d", [], [{}], {})


def total(store, field):
    return sum(getattr(row, field) for row in store.stats())


def _state(store):
    sessions = sorted((s.id, s.title, s.parent_id) for s in store.sessions(children=True))
    turns = [[(turn.status, turn.tokens) for turn in store.turns(id)] for id, *_ in sessions]
    return sessions, [facts(store, id) for id, *_ in sessions], turns, store.stats()


def assert_steps_equal_fresh_imports(store, source, made, first=1):
    """Saves each of `made` a line at a time, in the folder named like the source."""
    for one in made:
        for lines in range(first, len(one.lines) + 1):
            one.save(lines=lines)
            assert import_history(store, source, source).unreadable == []
            with tempfile.TemporaryDirectory() as home, namzu_store.open(home) as fresh:
                import_history(fresh, source, source)
                assert _state(store) == _state(fresh), one.lines[lines - 1]


def bytes_to_import(store, source):
    with Meter().counting() as work:
        assert import_history(store, source, source).updated == 1
    return work["bytes read"]


def _places(value):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            yield from _places(inner)


def save_with_odd_fields(made, seed):
    rng = random.Random(seed)
    for one in made:
        for holder, key in list(_places(one.lines)):
            if rng.random() < 0.06:
                holder[key] = rng.choice(_ODD_VALUES)
        one.save()
