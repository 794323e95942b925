"""Which entries of a transcript are on dead branches."""

import random

import pytest

from namzu_store.transfer.importers import events
from tests.web.histories import played, script


@pytest.mark.parametrize("seed", range(6))
def test_the_live_entries_are_the_ancestors_of_the_last_also_after_going_back_to_a_branch(
    store, seed
):
    luck, one, parents, tip = random.Random(seed), script(), {}, None
    at, padding = "2026-03-02T10:00:00.000Z", " " * 4000 * (seed % 2)  # a long log uses the index
    for n in range(60):
        if parents and luck.random() < 0.25:
            tip = luck.choice([None, *parents])
            one._events.append(events.Rewind(f"rewind {n}", at, tip))
        key = f"said {n}"
        one._events.append(
            events.Message(key, at, {"role": "user", "content": key + padding}, True)
        )
        parents[key], tip = tip, key
    live = []
    while tip:
        live, tip = [tip, *live], parents[tip]
    whole = list(store.transcript(id := played(store, one)))
    assert [e.text.strip() for e in whole if e.kind == "prompt" and not e.abandoned] == live
    assert [next(store.transcript(id, before=e.seq + 1, limit=1)) for e in whole] == whole
