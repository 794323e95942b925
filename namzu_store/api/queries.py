"""The reading half of a store."""

import os
from collections.abc import Callable, Iterator
from typing import TypedDict, TypeVar, Unpack, get_args

import apsw

from namzu_store import values
from namzu_store.dialects.times import moment
from namzu_store.errors import InvalidInputError, NotFoundError
from namzu_store.format import ids
from namzu_store.index.query import catalogue, listing
from namzu_store.index.query.filters import Filter
from namzu_store.log import layout
from namzu_store.model import (
    Body,
    DataEntry,
    Drill,
    Entry,
    ExternalRef,
    Hit,
    LogRecord,
    Moment,
    Session,
    StatsRow,
    Status,
    TreeNode,
    TurnInfo,
)
from namzu_store.sessions.context import Context

T = TypeVar("T")


class Filters(TypedDict, total=False):
    """`project` is a slug, a working directory or a name. A time is a date or datetime (UTC if
    it has no zone), or an age such as `"7d"`; for sessions it is their last activity."""

    project: str | os.PathLike[str] | None
    status: Status | None
    model: str | None
    tag: str | None
    thread: str | None
    since: Moment | None
    until: Moment | None
    children: bool
    archived: bool


def _count(given: int | None, what: str) -> int | None:
    """None and 0 both mean all."""
    if given is not None and (type(given) is not int or given < 0):
        raise InvalidInputError(f"{what} must be a whole number from 0, not {given!r}")
    return min(given, 2**48) if given else None


class Queries:
    def __init__(self, context: Context) -> None:
        self._context = context

    def _filter(self, db: apsw.Connection, given: Filters, *, everything: bool) -> Filter:
        if unknown := given.keys() - Filters.__optional_keys__:
            raise TypeError(f"unknown filter {min(unknown)!r}")
        status, project, thread = given.get("status"), given.get("project"), given.get("thread")
        if status not in (None, *get_args(Status)):
            raise InvalidInputError(f"the status must be one of {', '.join(get_args(Status))}")
        since, until, tenant_id = given.get("since"), given.get("until"), self._context.tenant.id
        threads: list[str] = []
        if thread is not None:
            named = [] if tenant_id else catalogue.thread_ids(db, values.scrub(thread))
            threads = named or [self._context.tenant.thread_id(thread)]
        return Filter(
            tenant_id=tenant_id,
            project=None if project is None else os.fspath(project),
            status=status,
            model=given.get("model"),
            tag=given.get("tag"),
            thread_ids=tuple(threads),
            since=None if since is None else moment(since),
            until=None if until is None else moment(until),
            children=given.get("children", everything),
            archived=given.get("archived", everything),
        )

    def sessions(
        self, limit: int | None = 50, *, after: str | None = None, **filters: Unpack[Filters]
    ) -> list[Session]:
        """Root sessions, last active first. `after` is the `cursor` of the page's last session.

        Pass `children=True` or `archived=True` to take those in.
        """
        updated_at, bar, session_id = (after or "").rpartition("|")
        if after is not None and not (bar and ids.is_uuid(session_id)):
            raise InvalidInputError(f"{after!r:.80} is not the cursor of a session")
        position = (values.scrub(updated_at), session_id) if after else None
        home, most = self._context.home, _count(limit, "the limit")
        return self._context.query(
            lambda db: listing.page(
                db, home, self._filter(db, filters, everything=False), most, position
            )
        )

    def _about(
        self, given: str, read: Callable[[apsw.Connection, Session], tuple[T, list[Session]]]
    ) -> T | None:
        """Answer, check the logs that the answer rests on, and answer again if they changed."""
        context = self._context
        place = context.find(given)
        session_id = place.id if place else given.lower()
        if not ids.is_uuid(session_id):
            return None
        own = context.relative(place.path) if place else None

        def attempt(db: apsw.Connection) -> tuple[T | None, set[str]]:
            paths = {*listing.files_of(db, session_id), *filter(None, [own])}
            if own and (parent_id := listing.claimed_parent(db, session_id)):
                paths.update(listing.files_of(db, parent_id) or layout.near(own, parent_id))
            session = listing.get(db, context.home, session_id)
            if session is None or place is None:
                return None, paths
            answer, others = read(db, session)
            for other in others:
                paths.add(other.log_path)
                for child_id in listing.absent_children(db, other.id):
                    paths.update(layout.near(other.log_path, child_id))
            return answer, paths

        for _ in range(100):
            answer, paths = context.query(attempt)
            if not context.index.check(paths):
                break
            answer, more = context.query(attempt)
            if more <= paths:
                break
        return answer

    def _required(
        self, given: str, read: Callable[[apsw.Connection, Session], tuple[T, list[Session]]]
    ) -> T:
        answer = self._about(given, read)
        if answer is None:
            place = self._context.require(given)
            raise NotFoundError(f"{place.path} has no readable session; `verify` says why")
        return answer

    def get(self, id: str) -> Session | None:
        return self._about(id, lambda db, session: (session, []))

    def drill(self, id: str) -> Drill:
        """A session with its ancestry and its children."""
        home, tenant_id = self._context.home, self._context.tenant.id

        def read(db: apsw.Connection, session: Session) -> tuple[Drill, list[Session]]:
            above = listing.ancestry(db, home, session.id, tenant_id)
            below = listing.children(db, home, session.id, tenant_id)
            return Drill(session, above, below), above + below

        return self._required(id, read)

    def children(self, id: str) -> list[Session]:
        """In the order of spawning."""
        home, tenant_id = self._context.home, self._context.tenant.id

        def read(db: apsw.Connection, session: Session) -> tuple[list[Session], list[Session]]:
            below = listing.children(db, home, session.id, tenant_id)
            return below, [session, *below]

        return self._required(id, read)

    def ancestry(self, id: str) -> list[Session]:
        """From the root down to this session."""
        home, tenant_id = self._context.home, self._context.tenant.id

        def read(db: apsw.Connection, session: Session) -> tuple[list[Session], list[Session]]:
            above = listing.ancestry(db, home, session.id, tenant_id)
            return above, above

        return self._required(id, read)

    def tree(self, id: str) -> list[TreeNode]:
        """A session and all below it, each parent before its children, with totals rolled up."""

        def read(db: apsw.Connection, session: Session) -> tuple[list[TreeNode], list[Session]]:
            nodes = listing.tree(db, self._context.home, session, self._context.tenant.id)
            return nodes, [node.session for node in nodes]

        return self._required(id, read)

    def turns(self, id: str) -> list[TurnInfo]:
        return self._required(id, lambda db, session: (listing.turns(db, session.id), []))

    def id_for(self, ref: ExternalRef) -> str:
        """The id that a session created for this reference has, or would have."""
        return self._context.id_for(ref)

    def find(self, ref: ExternalRef) -> Session | None:
        """The session that claimed a reference first. The owner's own come before tenants'."""
        derived = self.id_for(ref)
        key = values.dumps([ref.protocol, ref.kind, ref.external_id]).decode()
        holders = self._claims(key, key)
        return self.get(next(iter(holders.values()), derived))

    def refs(self, protocol: str, prefix: str = "", *, kind: str = "session") -> dict[str, str]:
        """Session ids by external id, for the references that start with `prefix`."""
        start = values.dumps([protocol, kind, prefix]).decode()[:-2]
        found = self._claims(start, start + "\U0010ffff")
        return {values.loads(key)[2]: session_id for key, session_id in found.items()}

    def _claims(self, low: str, high: str) -> dict[str, str]:
        tenant_id, found = self._context.tenant.id, dict[str, str]()
        claims = self._context.query(lambda db: listing.ref_holders(db, low, high, tenant_id))
        for key, session_id, tenant, _ in sorted(claims, key=lambda claim: claim[3]):
            if tenant_id in (None, tenant):
                found.setdefault(key, session_id)
        return found

    def refresh(self) -> None:
        """Take in what other programs wrote. With a watcher running, this does not scan."""
        self._context.enter()
        self._context.index.catch_up()

    def search(
        self, text: str, limit: int | None = 50, *, exact: bool = False, **filters: Unpack[Filters]
    ) -> list[Hit]:
        """Passages with all of the words, "quoted phrases" and prefix* terms, best first.

        With `exact`, those that hold the text itself, found by scanning the logs. Children and
        archived sessions are searched unless you pass False for them.
        """
        from namzu_store.index.query import search

        find, most = search.exact if exact else search.ranked, _count(limit, "the limit")
        return self._context.query(
            lambda db: find(
                db, self._context.home, text, self._filter(db, filters, everything=True), most
            )
        )

    def stats(self, by: str = "day", **filters: Unpack[Filters]) -> list[StatsRow]:
        """Totals by day, project, model or tool. Time and model filters pick single turns."""
        from namzu_store.index.query import stats

        if by not in stats.GROUPS:
            raise InvalidInputError(f"stats are by {', '.join(stats.GROUPS)}, not {by!r}")
        return self._context.query(
            lambda db: stats.totals(
                db, self._context.home, by, self._filter(db, filters, everything=True)
            )
        )

    def _is_closed(self) -> bool:
        return self._context.shared.closed

    def _log(self, id: str) -> str:
        return self._context.require(id).warm().path

    def messages(self, id: str, *, last: int | None = None, intact: bool = False) -> list[Body]:
        """The conversation as a model should see it now.

        `last` gives a window that never parts a call from its results. A damaged log raises,
        unless you ask for the `intact` part.
        """
        from namzu_store.engine import reading

        path = self._log(id)
        return [] if last == 0 else reading.messages(path, _count(last, "last"), intact)

    def transcript(self, id: str, *, follow: bool = False) -> Iterator[Entry]:
        """The session for people. It goes on past damage, and with `follow` waits for more."""
        from namzu_store.engine import transcript

        return transcript.entries(self._log(id), follow=follow, is_closed=self._is_closed)

    def records(self, id: str, from_seq: int = 1) -> Iterator[LogRecord]:
        """The log's lines as they are, replaced text included."""
        return self.follow(id, from_seq, timeout=0)

    def follow(
        self, id: str, from_seq: int = 1, *, timeout: float | None = None
    ) -> Iterator[LogRecord]:
        """As `records`, then new ones as they arrive, until none has for `timeout` seconds.

        Closing the store ends it too.
        """
        from namzu_store.engine import reading

        return reading.records(self._log(id), from_seq, timeout, self._is_closed)

    def data(self, id: str, name: str) -> Iterator[DataEntry]:
        """What `add_data` stored under a name, newest first. Only what you take is read."""
        from namzu_store.engine import reading

        return reading.data(self._log(id), name)
