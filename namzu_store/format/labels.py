"""What users attach to a session to find it by: metadata, and annotations."""

from typing import Any

from msgspec import Struct

from namzu_store import values


class Metadata(Struct):
    """The `metadata` record. The last one holds."""

    value: dict[str, Any]


class Annotated(Struct):
    """The `annotation` record. The last one of a `key` holds, and no value takes it back."""

    name: str
    at: str
    message_id: str | None = None
    value: Any = None

    @property
    def key(self) -> str:
        return values.dumps([self.name, self.message_id]).decode()


def metadata_keys(metadata: dict[str, Any]) -> list[str]:
    """What the index finds a session by: a key for each name with its value."""
    return [values.canonical(pair) for pair in metadata.items()]
