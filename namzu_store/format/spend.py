"""Tokens and money, as one value that adds up."""

import operator
from typing import NamedTuple

from namzu_store.errors import InvalidInputError
from namzu_store.format import costs
from namzu_store.format.records import Cost, Usage

_NO_USAGE, _NO_COST = Usage(), Cost()


class Spend(NamedTuple):
    prompt: int = 0
    completion: int = 0
    tokens: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    dollars: float = 0.0
    unpriced: int = 0

    def plus(self, other: "Spend") -> "Spend":
        return Spend._make(map(operator.add, self, other))

    def beyond(self, other: "Spend") -> "Spend":
        """What this has that the other has not."""
        return Spend._make(
            max(0, round(mine - theirs, 10)) for mine, theirs in zip(self, other, strict=True)
        )

    def priced_as_one(self) -> "Spend":
        """A price for any of these tokens covers all of them."""
        return self if costs.is_unknown(self.dollars, self.unpriced) else self._replace(unpriced=0)

    @property
    def cost(self) -> float | None:
        return costs.known(self.dollars, self.unpriced)

    def payload(self) -> dict[str, object]:
        """The format's `usage` and `cost`."""
        usage = {
            "promptTokens": self.prompt,
            "completionTokens": self.completion,
            "totalTokens": self.tokens,
            "cachedTokens": self.cached,
            "cacheWriteTokens": self.cache_write,
        }
        if self.reasoning:
            usage["reasoningTokens"] = self.reasoning
        cost = {"totalCost": self.dollars, "cacheDiscount": 0, "unpricedTokens": self.unpriced}
        return {"usage": usage, "cost": cost}


NOTHING = Spend()


def recorded(usage: Usage | None, cost: Cost | None) -> Spend:
    usage, cost = usage or _NO_USAGE, cost or _NO_COST
    return Spend(
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.total_tokens,
        usage.cached_tokens,
        usage.cache_write_tokens,
        usage.reasoning_tokens,
        cost.total_cost,
        cost.unpriced_tokens,
    )


def of_call(
    prompt: int = 0,
    completion: int = 0,
    cached: int = 0,
    cache_write: int = 0,
    reasoning: int = 0,
    cost: float | None = None,
) -> Spend:
    """What one call to a model took. With no cost, its tokens are unpriced."""
    for count in (prompt, completion, cached, cache_write, reasoning):
        if type(count) is not int or not 0 <= count < 2**40:
            raise InvalidInputError(f"a token count must be a whole number from 0, not {count!r}")
    if cost is not None and not (isinstance(cost, int | float) and 0 <= cost < 1e12):
        raise InvalidInputError(f"a cost must be a number of dollars from 0, not {cost!r}")
    tokens = prompt + completion
    unpriced = tokens if cost is None else 0
    return Spend(
        prompt, completion, tokens, cached, cache_write, reasoning, float(cost or 0), unpriced
    )
