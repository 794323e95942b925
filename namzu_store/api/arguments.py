"""Checks on callers' values that several operations take."""

from collections.abc import Iterable

import msgspec

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.errors import InvalidInputError
from namzu_store.model import Actor, Deliverable, Edge
from namzu_store.sessions.context import Context

MAX_TAGS = 256
_NEEDS = {
    "file": ("path", "sha256", "size"),
    "summary": ("session_id",),
    "message": ("session_id", "message_id"),
    "blob": ("uri",),
}


def actor(given: Actor | str) -> Actor:
    """A bare string is a user."""
    who = Actor(given) if isinstance(given, str) else values.checked(given, Actor, "the actor")
    values.label(who.id, "an actor's id", 256)
    return who


def title(given: str) -> str:
    return values.label(given, "a title", text.MAX_TITLE)


def tags(given: Iterable[str]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else given
    unique = tuple(sorted({values.label(tag, "a tag", 256) for tag in listed}))
    if len(unique) > MAX_TAGS:
        raise InvalidInputError(f"there may be {MAX_TAGS} tags at most")
    return unique


def deliverable(context: Context, given: Deliverable) -> Deliverable:
    """One that names a session must be of a session that the caller may see."""
    found = values.checked(given, Deliverable, "the deliverable")
    if missing := [name for name in _NEEDS[found.kind] if getattr(found, name) is None]:
        raise InvalidInputError(f"a {found.kind} deliverable needs {', '.join(missing)}")
    if found.session_id:
        return msgspec.structs.replace(found, session_id=context.require(found.session_id).id)
    return found


def edge(context: Context, given: Edge) -> Edge:
    found = values.checked(given, Edge, "the sub-session")
    if found.description is not None:
        values.label(found.description, "a description", 100_000)
    if (found.kind == "intervention") != (found.follows_up is not None):
        raise InvalidInputError("an intervention, and nothing else, names what it follows_up")
    if found.follows_up:
        return msgspec.structs.replace(found, follows_up=deliverable(context, found.follows_up))
    return found
