"""Looks for secrets in what is exported, to mask them or to warn of them."""

from collections import Counter
from typing import TypeVar

from namzu_store.dialects.masking import masked
from namzu_store.errors import warn

T = TypeVar("T")

_NAMED_PLACES = 5


class Screen:
    def __init__(self, *, redact: bool) -> None:
        self._redact = redact
        self._kinds: Counter[str] = Counter()
        self._places: dict[str, None] = {}

    def passed(self, value: T, place: str) -> T:
        """The value as it is to be written."""
        before = self._kinds.total()
        without_secrets = masked(value, self._kinds)
        if self._kinds.total() == before:
            return value
        self._places[place] = None
        return without_secrets if self._redact else value

    def warn(self, remedy: str = "--redact, or redact=True, masks them") -> None:
        if self._redact or not self._places:
            return
        places, more = list(self._places)[:_NAMED_PLACES], len(self._places) - _NAMED_PLACES
        warn(
            f"the export holds what look like secrets ({', '.join(sorted(self._kinds))}) in "
            f"{', '.join(places)}{f' and {more:,} more' if more > 0 else ''}; {remedy}"
        )
