"""When a cost is unknown. Every sum of costs, in Python or in SQL, is judged here."""

from collections.abc import Collection


def is_unknown(dollars: float, unpriced: int) -> bool:
    """What nobody priced cost an unknown amount, not nothing. Any price makes the sum known."""
    return bool(unpriced) and not dollars


def known(dollars: float, unpriced: int) -> float | None:
    """The dollars, or None if the cost is unknown."""
    dollars = round(dollars, 10)
    return None if is_unknown(dollars, unpriced) else float(dollars)


def total(costs: Collection[float | None]) -> float | None:
    """The sum of costs of which some may be unknown."""
    return known(sum(cost or 0.0 for cost in costs), sum(cost is None for cost in costs))
