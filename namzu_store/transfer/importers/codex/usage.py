"""Finds each model call once in a rollout's two accounts of tokens.

A `token_usage_record` is one call, but only new releases write it. A `token_count` event has a
running total and the last call. Such events repeat, totals start again, and two may interleave.
"""

from typing import Any

from msgspec import Struct

from namzu_store.dialects import foreign
from namzu_store.format import spend
from namzu_store.format.spend import NOTHING, Spend

_REMEMBERED = 16


def spent(holder: object, key: str) -> Spend:
    counts = holder.get(key) if isinstance(holder, dict) else None
    return spend.of_call(
        prompt=foreign.count(counts, "input_tokens"),
        completion=foreign.count(counts, "output_tokens"),
        cached=foreign.count(counts, "cached_input_tokens"),
        cache_write=foreign.count(counts, "cache_write_input_tokens"),
        reasoning=foreign.count(counts, "reasoning_output_tokens"),
    )


def total_in(event: dict[str, Any]) -> Spend:
    return spent(event.get("info"), "total_token_usage")


class Counters(Struct, array_like=True):
    """Fields are replaced and never changed in place, so a shallow copy is a snapshot.

    Attributes:
        is_steady: One total has run from 0, so a step beyond the last call is of calls whose
            events are missing.
        totals: The newest total under each rate limit, the newest of all last.
        recorded: The tokens of the records that no event has repeated yet.
    """

    is_steady: bool = True
    totals: tuple[tuple[str, Spend], ...] = ()
    recorded: tuple[int, ...] = ()

    def take_record(self, record: dict[str, Any]) -> Spend:
        call = spent(record, "usage")
        self.recorded = (*self.recorded[-_REMEMBERED:], call.tokens)
        return call

    def take_event(self, event: dict[str, Any]) -> tuple[Spend, bool]:
        """What the event adds, and whether that is more than one call."""
        total, last = total_in(event), spent(event.get("info"), "last_token_usage")
        if not total.tokens:
            return NOTHING, False
        if any(total == known for _, known in self.totals):
            return NOTHING, False
        limit = foreign.text(event, "rate_limits", "limit_id") or ""
        last_limit, before = self.totals[-1] if self.totals else (limit, NOTHING)
        others = [pair for pair in self.totals[-_REMEMBERED:] if pair[0] != limit]
        self.totals = (*others, (limit, total))
        has_grown = total.tokens > before.tokens
        self.is_steady &= has_grown and (limit == last_limit or not (limit and last_limit))
        step = total.beyond(before) if has_grown else total
        recorded, self.recorded = self.recorded, ()
        if (last.tokens or step.tokens) in recorded:
            return NOTHING, False
        if not last.tokens or (self.is_steady and not recorded and step.tokens > last.tokens):
            return step, True
        return last, False
