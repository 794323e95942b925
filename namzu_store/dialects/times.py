"""Times as people and other programs spell them, in the one spelling of the logs."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from namzu_store.dialects.zones import UTC_ZONE, Zone
from namzu_store.errors import InvalidInputError
from namzu_store.model import Moment

_DAYS_AGO = {"today": 0, "yesterday": 1}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def from_milliseconds(milliseconds: int) -> str:
    return f"{_second(milliseconds // 1000)}.{milliseconds % 1000:03}Z"


def timestamp(moment: datetime) -> str:
    """A time with no zone is taken as UTC."""
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(timespec="milliseconds") + "Z"


def moment(given: Moment, zone: Zone = UTC_ZONE) -> str:
    """A month, a date, a time, `today`, `yesterday`, or an age such as `7d`."""
    try:
        if isinstance(given, str) and (ago := _DAYS_AGO.get(given.strip().lower())) is not None:
            given = zone.local(datetime.now(UTC)).date() - timedelta(ago)
        if isinstance(given, str):
            given += "-01" * bool(re.fullmatch(r"\d{4}-(0[1-9]|1[0-2])", given))
            age = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", given.strip())
            seconds = float(age[1]) * _SECONDS[age[2]] if age else None
            given = datetime.fromisoformat(given) if seconds is None else timedelta(0, seconds)
        if isinstance(given, timedelta):
            given = datetime.now(UTC) - given
        if not isinstance(given, datetime):
            given = datetime.combine(given, datetime.min.time())
        return timestamp(zone.local(given))
    except (ValueError, TypeError, OverflowError):
        message = f"{given!r:.60} is not a time; write it as 7d, 12h, 30m, today or 2026-09-21"
        raise InvalidInputError(message) from None


def when(given: object, otherwise: str) -> str:
    """ISO text or epoch milliseconds as the logs spell a time; `otherwise` for anything else."""
    try:
        if isinstance(given, str):
            parsed = datetime.fromisoformat(given)
            spelled_so = len(given) == 24 and given[10] + given[19] + given[23] == "T.Z"
            return given if spelled_so else timestamp(parsed)
        if isinstance(given, int | float) and 0 < given < 2.5e14:
            return from_milliseconds(int(given))
    except (ValueError, OverflowError):
        pass
    return otherwise


@lru_cache(maxsize=1)  # a message, its calls and its usage have one time
def milliseconds(ts: str) -> int:
    """A log's time since the epoch; 0 if it is no time, or lies before that."""
    try:
        parsed = datetime.fromisoformat(ts)
    except ValueError:
        return 0
    seconds = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    return max(0, round(seconds * 1000))
