"""Checks on callers' arguments. Each gives the value as the layers below take it."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args

import msgspec

from namzu_store import lazy, values
from namzu_store.dialects.text import MAX_TITLE
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError
from namzu_store.model import MAX_TAGS, Actor, Deliverable, Edge, Progress

T = TypeVar("T")

_MAX_FIELDS = 256
_MAX_LABEL_BYTES = 64 << 10
_NEEDS = {
    "file": ("path", "sha256", "size"),
    "summary": ("session_id",),
    "message": ("session_id", "message_id"),
    "blob": ("uri",),
}


def _refusal(what: str, expected: str, given: object) -> InvalidInputError:
    return InvalidInputError(f"{what} must be {expected}, not {given!r:.60}")


def instance(given: object, kind: type[T], what: str) -> T:
    if not isinstance(given, kind):
        raise _refusal(what, f"of type {kind.__name__}", given)
    return given


def text(given: object, what: str) -> str:
    return instance(given, str, what)


def optional(given: object, kind: type[T], what: str) -> T | None:
    return None if given is None else instance(given, kind, what)


def one_of(given: T, choices: object, what: str) -> T:
    """`choices` is a Literal."""
    if given not in get_args(choices):
        raise _refusal(what, f"one of {', '.join(get_args(choices))}", given)
    return given


def listed(given: Iterable[T], kind: Any, what: str) -> list[T]:
    """A string stands for a list of one."""
    if not isinstance(given, Iterable) or isinstance(given, bytes):
        raise _refusal(what, "a list", given)
    items: list[Any] = [given] if isinstance(given, str) else list(given)
    if wrong := [item for item in items if not isinstance(item, kind)]:
        raise InvalidInputError(f"{what} cannot hold {wrong[0]!r:.60}")
    return items


def number(given: Any, what: str, expected: str = "a number") -> float:
    if not hasattr(given, "__float__") or given != given:  # NaN
        raise _refusal(what, expected, given)
    return int(given) if isinstance(given, int) else float(given)


def count(given: object, what: str) -> int:
    expected = "a whole number from 0"
    found = min(number(given, what, expected), 2**48)
    if found < 0 or found % 1:
        raise _refusal(what, expected, given)
    return int(found)


def limit(given: object, what: str = "the limit") -> int | None:
    """None and 0 both mean all."""
    return None if given is None else count(given, what) or None


def seconds(given: object, what: str) -> float:
    return number(given, what, "a number of seconds")


def path(given: object, what: str) -> str:
    name = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(name, str) or "\0" in name:
        raise _refusal(what, "a path", given)
    return name


def directory(given: object) -> str:
    """A working directory, or a project's slug."""
    return values.label(path(given, "a working directory"), "a working directory")


def function(given: T | None, what: str) -> T | None:
    if given and not callable(given):
        raise _refusal(what, "a function", given)
    return given or None


def progress(given: Progress | None) -> Progress | None:
    return function(given, "progress")


def actor(given: Actor | str) -> Actor:
    """A bare string is a user."""
    who = Actor(given) if isinstance(given, str) else values.checked(given, Actor, "the actor")
    values.label(who.id, "an actor's id", 256)
    return who


def title(given: str) -> str:
    return values.label(given, "a title", MAX_TITLE)


def erasable(given: Any) -> list[str]:
    """Texts to redact. No refusal repeats one."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    texts: list[Any] = list(given) if is_many else [given]
    rules = lazy.module("namzu_store.format.erasable")
    for one in texts:
        if why := rules.why_not(one.strip()) if isinstance(one, str) else "it must be a string":
            raise InvalidInputError(f"the text cannot be redacted: {why}")
    return list(dict.fromkeys(one.strip() for one in texts))


def tags(given: Iterable[str]) -> tuple[str, ...]:
    unique = {values.label(tag, "a tag", 256) for tag in listed(given, str, "the tags")}
    if len(unique) > MAX_TAGS:
        raise InvalidInputError(f"there may be {MAX_TAGS} tags at most")
    return tuple(sorted(unique))


def label_value(given: object, what: str) -> Any:
    """A value that the index holds whole, and so must give back equal."""
    values.check(given, what)
    stored = values.dumps(given)
    if len(stored) > _MAX_LABEL_BYTES:
        raise InvalidInputError(f"{what} may be {_MAX_LABEL_BYTES >> 10} KiB of JSON at most")
    if values.scrubbed(plain := values.loads(stored)) != plain:
        raise InvalidInputError(f"{what} holds half of a surrogate pair, which is not Unicode text")
    return plain


def fields(given: object, what: str) -> dict[str, Any]:
    """Metadata, or a filter by names and values."""
    if not isinstance(given, Mapping):
        raise _refusal(what, "a dict", given)
    if len(given) > _MAX_FIELDS:
        raise InvalidInputError(f"{what} may have {_MAX_FIELDS} keys at most")
    return dict(label_value(dict(given), what)) if given else {}


def metadata(given: object) -> dict[str, Any]:
    return {} if given is None else fields(given, "the metadata")


def deliverable(scope: Scope, given: Deliverable) -> Deliverable:
    """One that names a session must be of a session that the caller may see."""
    found = values.checked(given, Deliverable, "the deliverable")
    if missing := [name for name in _NEEDS[found.kind] if getattr(found, name) is None]:
        raise InvalidInputError(f"a {found.kind} deliverable needs {', '.join(missing)}")
    if found.session_id:
        return msgspec.structs.replace(found, session_id=scope.require(found.session_id).id)
    return found


def edge(scope: Scope, given: Edge) -> Edge:
    found = values.checked(given, Edge, "the sub-session")
    if found.description is not None:
        values.label(found.description, "a description", 100_000)
    if (found.kind == "intervention") != (found.follows_up is not None):
        raise InvalidInputError("an intervention, and nothing else, names what it follows_up")
    if found.follows_up:
        return msgspec.structs.replace(found, follows_up=deliverable(scope, found.follows_up))
    return found
