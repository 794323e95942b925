"""A model's rates, from the user's settings or from the table that `genai-prices` carries."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time
from typing import Any

from namzu_store import lazy
from namzu_store.errors import warn
from namzu_store.index.build.rows import RateRow
from namzu_store.log.settings import Price

_DAY = 24 * 60
_SNAPSHOT = r"[-@]20\d\d-?\d\d-?\d\d$"
_KINDS = (
    "input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_5m_mtok",
    "cache_write_1h_mtok", "output_reasoning_mtok", "requests_kcount",
)  # fmt: skip


def of(model: str, own: Mapping[str, Price]) -> list[RateRow]:
    """In the order in which they are tried."""
    price = own.get(model.lower()) or own.get(re.sub(_SNAPSHOT, "", model.lower()))
    if price and price.same_as is None:
        rates = price.input, price.output, price.cache_read, price.cache_write
        return [_row(model, (0, 0, _DAY), 0, *rates, None, price.cache_write_1h)]
    listed = _listed(price.same_as or "" if price else model)
    if price and listed is None:
        warn(f"the settings price {model} as {price.same_as}, which has no list price")
    return (list(_listed_rows(model, listed)) if listed else []) or [RateRow(model, 0, 0, _DAY, 0)]


def _row(model: str, when: tuple[int, int, int], least_prompt: int, *rates: Any) -> RateRow:
    """`rates` are those of `_KINDS`. A kind that has none costs what it is a part of."""
    padded = [None if rate is None else float(rate) for rate in (*rates, None, None)]
    fresh, output, read, write, write_5m, write_1h, reasoning, requests = padded[: len(_KINDS)]

    def first(*choices: float | None) -> float:
        return next((choice for choice in choices if choice is not None), 0.0)

    return RateRow(
        model,
        *when,
        least_prompt,
        input=first(fresh),
        output=first(output),
        cache_read=first(read, fresh),
        cache_write=first(write_5m, write, fresh),
        cache_write_1h=first(write_1h, write, fresh),
        reasoning=first(reasoning, output),
        request=first(requests) * 1000,
    )


def _spellings(name: str) -> Iterator[tuple[str, str | None]]:
    """(model, provider). Routers put a provider before the name, and Bedrock a region."""
    provider, slash, rest = name.replace(":", "/", "/" not in name).partition("/")
    if slash:
        yield rest, provider
    if "anthropic." in name or "amazon." in name:
        yield name, "aws"
    yield name, None
    yield name, "openai"  # not all of its names tell their maker
    if "/" in name:
        yield name, "openrouter"
        yield name.rpartition("/")[2], None


def _listed(name: str) -> Any:
    if name == "unknown":  # a turn's default, which is not worth loading the table for
        return None
    library = lazy.module("genai_prices")
    for model, provider in _spellings(name):
        with suppress(LookupError):
            return library.calc_price(library.Usage(), model, provider_id=provider).model.prices
    return None


def _minute(moment: time) -> int:
    day = datetime.combine(datetime(2000, 1, 1), moment, moment.tzinfo or UTC).astimezone(UTC)
    return day.hour * 60 + day.minute


def _when(constraint: Any) -> tuple[int, int, int]:
    """(since, first minute of the day, minutes)."""
    if hasattr(constraint, "start_date"):
        return int(datetime.combine(constraint.start_date, time(), UTC).timestamp() * 1000), 0, _DAY
    if hasattr(constraint, "start_time"):
        start = _minute(constraint.start_time)
        return 0, start, (_minute(constraint.end_time) - start) % _DAY
    return 0, 0, _DAY


def _listed_rows(model: str, prices: Any) -> Iterator[RateRow]:
    """The last price whose condition is met holds, and else the first."""
    if isinstance(prices, list):
        periods = [(None, prices[0].prices), *((p.constraint, p.prices) for p in prices[1:])]
    else:
        periods = [(None, prices)]
    for constraint, price in reversed(periods):
        rates = [getattr(price, kind) for kind in _KINDS]
        if rates[:2] == [None, None] and any(vars(price).values()):
            continue  # it is priced by something else, such as seconds of sound
        starts = {tier.start + 1 for rate in rates for tier in getattr(rate, "tiers", ())}
        for least in sorted({0, *starts}, reverse=True):
            yield _row(model, _when(constraint), least, *(_tier(rate, least) for rate in rates))


def _tier(rate: Any, prompt: int) -> Any:
    if not hasattr(rate, "tiers"):
        return rate
    return next((tier.price for tier in reversed(rate.tiers) if prompt > tier.start), rate.base)
