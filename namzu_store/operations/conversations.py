"""Finds, starts and writes to the session in which a framework keeps a conversation."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple, TypeVar

from namzu_store.engine.finder import Place
from namzu_store.engine.journal import Journal
from namzu_store.engine.mirror import Mirror
from namzu_store.engine.project_log import real_cwd
from namzu_store.engine.scope import Scope
from namzu_store.errors import NotFoundError, RefusedError
from namzu_store.format import ids
from namzu_store.format.lineage import Claim
from namzu_store.format.state import Traits
from namzu_store.model import Edge, ExternalRef
from namzu_store.operations import archive, create, delete, references

T = TypeVar("T")

WAIT = 120.0

Steps = Callable[[Mirror], None]
Plan = Callable[[Place | None], tuple[T, Steps | None]]
"""Looks at a session, or at None if there is none yet, and says what to write to it."""


class Address(NamedTuple):
    """`id` is the one that comes from `ref`, and the rest is for a new session."""

    ref: ExternalRef
    id: str
    cwd: str
    parent: "Address | None" = None
    description: str | None = None


def locate(scope: Scope, address: Address) -> Place | None:
    scope.home.enter()
    return scope.home.finder.locate(address.id) or references.taker(scope, address.ref)


def warm(scope: Scope, address: Address) -> Place | None:
    """It is restored if it is in cold storage."""
    while (place := locate(scope, address)) and place.cold:
        try:
            archive.restore(scope.home, place.id, None)
        except RefusedError as error:
            if error.reason != "not_archived":  # another worker was first
                raise
    return place


def _open(scope: Scope, address: Address) -> Journal | None:
    while place := warm(scope, address):
        with suppress(NotFoundError):  # it was moved, archived or deleted while we waited
            return scope.home.journals.at(place, WAIT)
    return None


def _apply(journal: Journal, address: Address, steps: Steps) -> None:
    with journal.batch():
        try:
            steps(Mirror(journal, address.ref.protocol))
        except BaseException:  # or the readable copy would have what the state lacks
            journal.take_back()
            raise


def write(scope: Scope, address: Address, plan: Plan[T]) -> T:
    while (journal := _open(scope, address)) is None:
        result, steps = plan(None)
        if steps is None or _create(scope, address, steps):
            return result
    with closing(journal):
        journal.take_lease(lasting=False)
        result, steps = plan(journal.place)
        if steps:
            _apply(journal, address, steps)
    return result


def delete_checked(scope: Scope, address: Address, check: Callable[[Place | None], object]) -> None:
    while place := warm(scope, address):
        with suppress(NotFoundError):  # it went cold while we waited, so the check could not read
            if delete.delete(scope, place.id, True, False, WAIT, check):
                return
    check(None)


def _create(scope: Scope, address: Address, steps: Steps) -> bool:
    """The session appears with its first write in it. False if another worker was first."""
    framework, parent = address.ref.protocol, address.parent
    traits = Traits(framework=framework)
    if parent:
        while (above := warm(scope, parent)) is None:
            _create(scope, parent, lambda _: None)
        traits.claim = Claim(
            Edge(above.id, ids.now(), status="idle", description=address.description)
        )
    new = create.NewSession(
        id=address.id,
        cwd=real_cwd(address.cwd),
        agent=framework,
        refs=(address.ref,),
        traits=traits,
    )
    try:
        with create.root(scope, new, None, writer=False) as journal:
            _apply(journal, address, steps)
    except RefusedError as error:
        if error.reason != "exists":
            raise
        return False
    if parent and (opened := _open(scope, parent)):  # so that a delete finds it with no index
        with closing(opened):
            opened.take_lease(lasting=False)
            opened.write(opened.fact("edge", {"child_id": new.id, "status": "idle"}))
    return True
