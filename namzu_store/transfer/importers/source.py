"""What the module of a source provides, and the little that it may ask."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers.events import Found


class Part(Struct):
    """A unit that shares its file with others, as a session in a database does."""

    id: str
    version: int
    """Changes whenever the part does, and is the same in every process."""
    size: int
    """Roughly, in bytes."""


class Unit(Struct):
    """Files that are imported again when any of them changes. The first one names the unit."""

    files: list[str]
    hint: Any = None
    """The source's own note for `read`. It is pickled, since units are read in other processes."""
    part: Part | None = None
    list_parts: Callable[[str], list[Part]] | None = None
    """Makes it a unit for each part. It gets the first file, and only when a file has changed."""

    @property
    def name(self) -> str:
        return f"{self.files[0]}#{self.part.id}" if self.part else self.files[0]


class EarlierImports(Protocol):
    """Lets a source whose forks repeat their original's calls count each call once."""

    def id_for(self, ref: ExternalRef) -> str:
        """The id that the session has, or will have."""

    def has(self, ref: ExternalRef) -> bool:
        """Whether a session has this ref."""

    def bookmark(self, ref: ExternalRef) -> bytes | None:
        """The state of the session's last `Bookmark`, though `resume` may not be given it."""

    def holders(
        self, protocol: str, calls: Collection[str], messages: Collection[str]
    ) -> dict[str, list[str]]:
        """For each of these keys, the external ids of the sessions that have it as their own.

        Of messages, only the user's and answers without tool calls are known. What this import
        has written may be missing.
        """

    def waiting_titles(self) -> Mapping[str, str]:
        """The text of each `WaitingTitle`, by its key. Only `group` is told."""

    def cost_of(self, refs: Iterable[ExternalRef], calls: Collection[str]) -> dict[str, float]:
        """The dollars recorded for these sessions' turns with any of the calls, by model or ""."""


def _each_alone(changed: list[Unit], earlier: EarlierImports) -> list[list[Unit]]:
    return [[unit] for unit in changed]


class Source(NamedTuple):
    """What cannot be read goes into the list of problems, with `files.report`."""

    default_path: Callable[[], str]
    """Where the program keeps its history."""

    find: Callable[[str, list[Problem]], list[Unit]]
    """Lists what is at a path, opening as little as possible."""

    read: Callable[[Unit, list[Problem], EarlierImports], Iterator[Found]]
    """Gives all that a unit holds. Each is recorded before the next is asked for."""

    group: Callable[[list[Unit], EarlierImports], list[list[Unit]]] = _each_alone
    """Sorts changed units into lists that must be read one after another, in that order."""
