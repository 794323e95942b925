"""A home's `store/settings.toml`, which its user writes."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from namzu_store import lazy
from namzu_store.errors import InvalidInputError
from namzu_store.log import disk, layout

Rate = Annotated[float, Meta(ge=0, le=1e6)]
_LARGEST = 1 << 20


class Price(Struct, forbid_unknown_fields=True):
    """Dollars a million tokens, or the listed model whose prices hold."""

    input: Rate | None = None
    output: Rate | None = None
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None
    same_as: str | None = None

    def __post_init__(self) -> None:
        rates = self.input, self.output, self.cache_read, self.cache_write, self.cache_write_1h
        if None in rates[:2] if self.same_as is None else set(rates) != {None}:
            raise ValueError("give either `input` and `output`, or only `same_as`")


def prices(home: str) -> dict[str, Price]:
    """The user's own prices, by the model's name in lower case."""
    path, where = layout.settings(home), "it"
    try:
        content = disk.read(path, _LARGEST).decode("utf-8-sig")
        tables = lazy.module("tomllib").loads(content)
        if unknown := tables.keys() - {"prices"}:
            raise ValueError(f"{min(unknown)!r} is no setting")
        found = {}
        for model, given in msgspec.convert(tables.get("prices", {}), dict[str, object]).items():
            is_nested = isinstance(given, dict) and dict in map(type, given.values())
            where = f'[prices."{model}"]' + " (a name with a dot needs the quotes)" * is_nested
            found[model.lower()] = msgspec.convert(given, Price)
        return found
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        disk.raise_if_passing(error)
        raise InvalidInputError(f"cannot use {path}: {where} is not valid: {error}") from None
