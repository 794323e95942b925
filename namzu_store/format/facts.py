"""Our own records: `audit` lines whose `reason` is versioned JSON."""

from collections.abc import Callable, Mapping
from typing import Any

from namzu_store import values
from namzu_store.errors import NewerFormatError

ACTION_PREFIX = "namzu_store."

Fact = dict[str, Any]


class Schema:
    """The current version of a kind, and a step from each older version to the next."""

    def __init__(
        self, version: int = 1, steps: Mapping[int, Callable[[Fact], Fact]] | None = None
    ) -> None:
        self.version = version
        self.steps = steps or {}
        if missing := [old for old in range(1, version) if old not in self.steps]:
            raise ValueError(f"no migration from schema version {missing[0]}")

    def read(self, kind: str, data: Fact) -> Fact:
        found = data.pop("schemaVersion", 1)
        if type(found) is not int or not 1 <= found <= self.version:
            raise NewerFormatError(
                f"a {kind} record has schema version {found!r:.20}, and this release reads up to "
                f"{self.version}; upgrade namzu-store",
                found=found,
                supported=self.version,
            )
        for old in range(found, self.version):
            data = self.steps[old](data)
        return data


_FIRST = Schema()

# Changing what a kind holds means a new version and a step here. docs/format.md lists them.
SCHEMAS: dict[str, Schema] = dict.fromkeys(
    (
        "session", "edge", "handoff", "summary", "continuation", "usage", "data", "tombstone",
        "project", "thread", "note", "inherited", "rewind", "metadata", "annotation", "redacted",
    ),
    _FIRST,
)  # fmt: skip


def encode(kind: str, data: Mapping[str, object]) -> str:
    return values.dumps({"schemaVersion": SCHEMAS[kind].version, **data}).decode()


def decode(action: str, reason: str | None) -> Fact | None:
    """The data at its current version, or None if it is not a JSON object."""
    try:
        data = values.loads(reason or "")
    except ValueError:
        return None
    kind = action.removeprefix(ACTION_PREFIX)
    return SCHEMAS.get(kind, _FIRST).read(kind, data) if isinstance(data, dict) else None
