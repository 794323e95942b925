"""Tokens and money, as one value that adds up."""

import operator
from typing import NamedTuple

from namzu_store.errors import InvalidInputError
from namzu_store.format import costs
from namzu_store.format.records import NOTE, Cost, Usage, UsageNote

_NO_USAGE = Usage()


class Spend(NamedTuple):
    """`prompt` takes in the cache's tokens, and `completion` those of reasoning."""

    prompt: int = 0
    completion: int = 0
    tokens: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    dollars: float = 0.0
    unpriced: int = 0
    """The tokens that `dollars` does not cover."""
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour."""

    def plus(self, other: "Spend") -> "Spend":
        return Spend._make(map(operator.add, self, other))

    def minus(self, other: "Spend") -> "Spend":
        return Spend._make(map(operator.sub, self, other))

    def beyond(self, other: "Spend") -> "Spend":
        """What this has that the other has not."""
        return Spend._make(max(0, round(more, 10)) for more in self.minus(other))

    @property
    def cost(self) -> float | None:
        return costs.known(self.dollars, self.unpriced)

    def payload(self, note: UsageNote | None = None) -> dict[str, object]:
        """The format's `usage` and `cost`. Only records whose payload is open may have a note."""
        usage: dict[str, object] = {
            "promptTokens": self.prompt,
            "completionTokens": self.completion,
            "totalTokens": self.tokens,
            "cachedTokens": self.cached,
            "cacheWriteTokens": self.cache_write,
        }
        if self.reasoning:
            usage["reasoningTokens"] = self.reasoning
        if note and self.cache_write_1h:
            usage["cacheWriteTtlTokens"] = {"oneHour": self.cache_write_1h}
        cost = {"totalCost": self.dollars, "cacheDiscount": 0, "unpricedTokens": self.unpriced}
        return (
            {"usage": usage, "cost": cost, NOTE: note} if note else {"usage": usage, "cost": cost}
        )


NOTHING = Spend()


def recorded(usage: Usage | None, cost: Cost | None) -> Spend:
    usage = usage or _NO_USAGE
    lifetimes = usage.cache_write_ttl_tokens
    return Spend(
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.total_tokens,
        usage.cached_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
        cost.total_cost if cost else 0.0,
        cost.unpriced_tokens if cost else usage.total_tokens,
        lifetimes.one_hour if lifetimes else 0,
    )


def of_call(
    prompt: int = 0,
    completion: int = 0,
    cached: int = 0,
    cache_write: int = 0,
    reasoning: int = 0,
    cost: float | None = None,
    cache_write_1h: int = 0,
) -> Spend:
    """What one call to a model took. With no cost, its tokens are unpriced."""
    for count in (prompt, completion, cached, cache_write, reasoning, cache_write_1h):
        if type(count) is not int or not 0 <= count < 2**40:
            raise InvalidInputError(f"a token count must be a whole number from 0, not {count!r}")
    if cost is not None and not (isinstance(cost, int | float) and 0 <= cost < 1e12):
        raise InvalidInputError(f"a cost must be a number of dollars from 0, not {cost!r}")
    tokens, written = prompt + completion, max(cache_write, cache_write_1h)
    dollars, unpriced = float(cost or 0), tokens if cost is None else 0
    return Spend(
        prompt, completion, tokens, cached, written, reasoning, dollars, unpriced, cache_write_1h
    )
