"""Costs as people read them, with marks for what is unsure."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from namzu_store.format import costs
from namzu_store.model import Session, StatsRow, TreeNode, TurnInfo
from namzu_store.render.text import counted

Priced = Session | StatsRow | TreeNode | TurnInfo

ESTIMATE = "~ is an estimate from list prices."
_NAMED_MODELS = 8


def money(cost: float | None) -> str:
    if cost is None:
        return "?"
    if 0 < cost < 0.00005:
        return "<$0.0001"
    return f"${cost:,.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


class Cost(NamedTuple):
    """As text it has `~` if list prices are part of it, and `+` if something is not."""

    recorded: float | None
    estimated: float | None
    unpriced_tokens: int
    turns_without_usage: int

    @classmethod
    def of(cls, item: Priced) -> "Cost":
        """A node's takes in all below it."""
        if isinstance(item, TreeNode):
            lacking = item.total_unpriced_tokens, item.total_turns_without_usage
            return cls(item.total_cost, item.total_estimated_cost, *lacking)
        without = item.lacks_usage if isinstance(item, TurnInfo) else item.turns_without_usage
        return cls(item.cost, item.estimated_cost, item.unpriced_tokens, int(without))

    @classmethod
    def total(cls, parts: Sequence["Cost"]) -> "Cost":
        return cls(
            costs.total([part.recorded for part in parts]),
            costs.total([part.estimated for part in parts]),
            sum(part.unpriced_tokens for part in parts),
            sum(part.turns_without_usage for part in parts),
        )

    @property
    def is_estimate(self) -> bool:
        return abs((self.estimated or 0) - (self.recorded or 0)) > 1e-9

    def __str__(self) -> str:
        if self.estimated is None:
            return "?"
        is_partial = bool(self.unpriced_tokens or self.turns_without_usage)
        return "~" * self.is_estimate + money(self.estimated) + "+" * is_partial

    def notes(self, unpriced_models: Iterable[str] = ()) -> list[str]:
        """What the figure lacks, in sentences."""
        found, models = [], sorted(set(unpriced_models))
        if self.unpriced_tokens:
            named = ", ".join(models[:_NAMED_MODELS]) + ", …" * (len(models) > _NAMED_MODELS)
            found.append(
                f"? and + leave out {counted(self.unpriced_tokens, 'token')} with no price"
                f"{f', of {named}' if named else ''}. Prices can be set in store/settings.toml."
            )
        if self.turns_without_usage:
            turns = counted(self.turns_without_usage, "turn")
            found.append(f"? and + leave out {turns} of which no usage was recorded.")
        return found

    def footnotes(self, unpriced_models: Iterable[str] = ()) -> list[str]:
        """What all of its marks mean."""
        return [ESTIMATE] * self.is_estimate + self.notes(unpriced_models)


def shown(*items: Priced) -> str:
    """Their sum. A sub-agent whose cost its parent recorded has none, and yet was not free."""
    cost = Cost.total([Cost.of(item) for item in items])
    own = (item.session if isinstance(item, TreeNode) else item for item in items)
    is_covered = not any(cost) and any(item.covered_tokens for item in own)
    return "in parent" if is_covered else str(cost)
