"""What the module of a source provides, and the little that it may ask."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from namzu_store.model import ExternalRef, Problem, RefKind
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


class PaidTurn(Struct, eq=False):
    """A turn that a session was charged for. All of its calls share this one object."""

    cost: float = 0.0


class EarlierImports(Protocol):
    """Lets a source whose forks repeat their original's calls count each call once."""

    def id_for(self, ref: ExternalRef) -> str:
        """The id that the session has, or will have."""

    def ids_with(self, protocol: str, prefix: str, kind: RefKind) -> set[str]:
        """The sessions with a ref that starts so. Only `group` may ask."""

    def paid_calls(self, session_ids: Iterable[str]) -> dict[str, PaidTurn]:
        """The model calls that these were charged for, by the `source.id` of their answers."""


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
