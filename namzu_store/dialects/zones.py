"""Time zones, by the names that people give them."""

import os
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from namzu_store.errors import InvalidInputError


class Zone(NamedTuple):
    """With no `rules`, it is the system's own."""

    name: str
    rules: tzinfo | None

    def local(self, moment: datetime) -> datetime:
        """A time with no zone is taken to be in this one."""
        if moment.tzinfo is None and self.rules:
            return moment.replace(tzinfo=self.rules)
        return moment.astimezone(self.rules)


UTC_ZONE = Zone("UTC", UTC)


def zone(given: str | tzinfo | None) -> Zone:
    if given is None or given in ("UTC", "utc"):
        return UTC_ZONE
    if isinstance(given, tzinfo):
        return Zone(str(given), given)
    if given == "local":
        name = os.environ.get("TZ") or os.path.realpath("/etc/localtime")
        name = name.rpartition("zoneinfo/")[2].lstrip(":")
        return Zone("local time" if name.startswith("/") else name, None)
    from zoneinfo import ZoneInfo

    try:
        return Zone(given, ZoneInfo(given))
    except (LookupError, ValueError, TypeError, OSError):
        message = f"{given!r:.60} is not a time zone; write it as Europe/Paris, UTC or local"
        raise InvalidInputError(message) from None
