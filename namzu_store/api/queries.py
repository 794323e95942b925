"""The reading half of a store."""

import sys
from collections.abc import Iterator
from datetime import tzinfo
from typing import Unpack

import apsw

from namzu_store import engine, values
from namzu_store.api import arguments
from namzu_store.api.filters import Filters, checked
from namzu_store.dialects import zones
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError
from namzu_store.format import ids, refs
from namzu_store.index import prices, query
from namzu_store.index.query import listing
from namzu_store.model import (
    Body,
    DataEntry,
    Drill,
    Entry,
    Excerpt,
    ExternalRef,
    Hit,
    LogRecord,
    MessageShape,
    RefKind,
    Session,
    StatsGroup,
    StatsRow,
    TreeNode,
    TurnInfo,
)
from namzu_store.waiting import Stream


class Queries:
    """Answers questions about sessions. Another tenant's id raises TenantIsolationError."""

    def __init__(self, scope: Scope) -> None:
        self._scope, (self._home, self._tenant) = scope, scope

    def sessions(
        self, limit: int | None = 50, *, after: str | None = None, **filters: Unpack[Filters]
    ) -> list[Session]:
        """List root sessions that are not archived, last active first.

        Args:
            limit: The most to return. None or 0 gives all.
            after: The `cursor` of the last session of the page before.
            **filters: See `Filters`. `children=True` and `archived=True` widen the list.
        """
        most, position = arguments.limit(limit), None
        if after is not None:
            updated_at, bar, session_id = arguments.text(after, "the cursor").rpartition("|")
            if not (bar and ids.is_uuid(session_id)):
                raise InvalidInputError(f"{after!r:.80} is not the cursor of a session")
            position = values.scrub(updated_at), session_id

        wanted, home = checked(self._scope, filters, everything=False), self._home
        return home.query(lambda db: listing.page(db, home.path, wanted(db), most, position))

    def get(self, id: str) -> Session | None:
        """Return a session, or None if there is no such one.

        Args:
            id: The session's id, or a unique start or end of it; its id in a framework or another
                reference; or a unique start of the id that it was imported from.

        Raises:
            AmbiguousIdError: A short id fits several sessions.
        """
        return engine.answers.about(self._scope, id, lambda db, session: (session, []))

    def drill(self, id: str) -> Drill:
        """Return a session with its ancestry and its children.

        Args:
            id: The session, as for `get`.
        """

        def read(db: apsw.Connection, session: Session) -> tuple[Drill, list[Session]]:
            above = listing.ancestry(db, self._home.path, session.id, self._tenant.id)
            below = listing.children(db, self._home.path, session.id, self._tenant.id)
            return Drill(session, above, below), above + below

        return engine.answers.required(self._scope, id, read)

    def children(self, id: str) -> list[Session]:
        """List a session's children in the order of their spawning.

        Args:
            id: The session, as for `get`.
        """

        def read(db: apsw.Connection, session: Session) -> tuple[list[Session], list[Session]]:
            below = listing.children(db, self._home.path, session.id, self._tenant.id)
            return below, [session, *below]

        return engine.answers.required(self._scope, id, read)

    def ancestry(self, id: str) -> list[Session]:
        """List the sessions from the root down to this one.

        Args:
            id: The session, as for `get`.
        """

        def read(db: apsw.Connection, session: Session) -> tuple[list[Session], list[Session]]:
            above = listing.ancestry(db, self._home.path, session.id, self._tenant.id)
            return above, above

        return engine.answers.required(self._scope, id, read)

    def tree(self, id: str) -> list[TreeNode]:
        """List a session and all below it, each parent first, with totals rolled up.

        Args:
            id: The session, as for `get`.
        """

        def read(db: apsw.Connection, session: Session) -> tuple[list[TreeNode], list[Session]]:
            nodes = listing.tree(db, self._home.path, session, self._tenant.id)
            return nodes, [node.session for node in nodes]

        return engine.answers.required(self._scope, id, read)

    def turns(
        self,
        id: str,
        *,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> list[TurnInfo]:
        """List a session's turns, oldest first. They page as `transcript` does.

        Args:
            id: The session, as for `get`.
            after: Only turns with a higher `seq`.
            before: Only turns with a lower `seq`. With a limit and no `after`, those just before.
            limit: The most to return. None or 0 gives all.
        """
        low = 0 if after is None else arguments.count(after, "after")
        high = sys.maxsize if before is None else arguments.count(before, "before")
        most, last = arguments.limit(limit), after is None and before is not None

        def read(db: apsw.Connection, session: Session) -> tuple[list[TurnInfo], list[Session]]:
            return query.turns.between(db, session.id, low, high, most, last=last), []

        return engine.answers.required(self._scope, id, read)

    def id_for(self, ref: ExternalRef) -> str:
        """Return the id that a session created for a reference has, or would have.

        Args:
            ref: Your own name for the session.
        """
        return self._tenant.session_id(arguments.instance(ref, ExternalRef, "the reference"))

    def find(self, ref: ExternalRef) -> Session | None:
        """Return the session that took a reference first. The owner's own come before tenants'.

        Args:
            ref: Your own name for the session.
        """
        derived = self.id_for(ref)
        key = refs.key(ref)
        return self.get(next(iter(self._holders(key, key).values()), derived))

    def refs(self, protocol: str, prefix: str = "", *, kind: RefKind = "session") -> dict[str, str]:
        """Map external ids to the ids of the sessions that hold them.

        Args:
            protocol: The system that the references belong to.
            prefix: What the external ids start with.
            kind: The kind of reference.
        """
        parts = [arguments.text(part, "a part of a reference") for part in (protocol, kind, prefix)]
        found = self._holders(*refs.key_range(*parts))
        return {refs.external_id(key): session_id for key, session_id in found.items()}

    def _holders(self, low: str, high: str) -> dict[str, str]:
        rows = self._home.query(lambda db: listing.ref_holders(db, low, high, self._tenant.id))
        found: dict[str, str] = {}
        for holder in sorted(rows, key=lambda holder: holder.tenant_is_named):
            found.setdefault(holder.key, holder.session_id)
        return found

    def refresh(self) -> None:
        """Take in what other programs wrote. With a watcher running, this does not scan."""
        self._home.enter()
        self._home.index.catch_up()

    def search(
        self,
        text: str,
        limit: int | None = 50,
        *,
        exact: bool = False,
        after: str | None = None,
        per_session: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[Hit]:
        """Find the passages that have all of the terms, best first.

        Args:
            text: Words, "quoted phrases" and prefix* terms. Nothing else is syntax. A word also
                finds its other forms, after the passages that have it as typed.
            limit: The most to return. None or 0 gives all.
            exact: Find the very text instead, case and all, by scanning the logs.
            after: The `cursor` of the last hit of the page before.
            per_session: Keep only the first so many hits of each session, over all pages.
            **filters: See `Filters`. Children and archived sessions count unless turned off.
        """
        arguments.text(text, "the text")
        page = query.hits.Page(
            arguments.limit(limit),
            arguments.optional(after, str, "the cursor"),
            arguments.limit(per_session, "per_session"),
        )
        find = query.exact.find if exact else query.search.find
        wanted, home = checked(self._scope, filters, everything=True), self._home
        return home.query(lambda db: find(db, home.path, text, wanted(db), page))

    def count_cold(self, **filters: Unpack[Filters]) -> int:
        """Count the sessions in cold storage, of which `search` sees only titles and summaries.

        Args:
            **filters: As for `search`.
        """
        wanted, home = checked(self._scope, filters, everything=True), self._home
        return home.query(lambda db: query.hits.count_cold(db, home.path, wanted(db)))

    def stats(
        self, by: StatsGroup = "day", *, tz: str | tzinfo | None = None, **filters: Unpack[Filters]
    ) -> list[StatsRow]:
        """Total tokens, cost, turns and tool calls. Each counts once, at its own time.

        Args:
            by: What each row is about.
            tz: The zone of days, weeks and months, and of dates in the filters: a name such as
                `Europe/Paris`, or `local`. UTC by default.
            **filters: See `Filters`. Time, model and branch pick calls, not whole sessions.

        Raises:
            InvalidInputError: The home's `store/settings.toml` is not valid.
        """
        arguments.one_of(by, StatsGroup, "the grouping")
        zone, home = zones.zone(tz), self._home
        wanted = checked(self._scope, filters, everything=True, zone=zone)

        def read(db: apsw.Connection) -> list[StatsRow]:
            if error := prices.current(home.path).error:
                raise InvalidInputError(error)
            return query.stats.totals(db, home.path, by, wanted(db), zone)

        return home.query(read)

    def _is_closed(self) -> bool:
        return self._home.closed

    def messages(
        self,
        id: str,
        *,
        last: int | None = None,
        intact: bool = False,
        shape: MessageShape | None = None,
    ) -> list[Body]:
        """Return the conversation as a model should see it now.

        Args:
            id: The session, as for `get`.
            last: The size of a window on its end. A window never parts a call from its results.
            intact: Of a damaged log, give the part before the damage.
            shape: Make them ready to send to OpenAI's Chat Completions or Anthropic's Messages.
                By default each is as it was given.

        Raises:
            DamagedDataError: The log is damaged, and `intact` is not set.
        """
        log, size = engine.reading.SessionLog.of(self._scope, id), arguments.limit(last, "last")
        if shape is not None:
            arguments.one_of(shape, MessageShape, "the shape")
        return [] if last == 0 else engine.reading.messages(log, size, intact, shape)

    def transcript(
        self,
        id: str,
        *,
        after: int | None = None,
        before: int | None = None,
        limit: int | None = None,
        follow: bool = False,
    ) -> Iterator[Entry]:
        """Iterate over a session as people read it, in order and past any damage.

        A page takes as long anywhere in a log of any size. It never splits the entries of a line,
        so its last `seq` is the next page's `after`, and its first the previous page's `before`.

        Args:
            id: The session, as for `get`.
            after: Only entries with a higher `seq`.
            before: Only entries with a lower `seq`. With a limit and no `after`, those just before
                it: `before=sys.maxsize` gives the last page.
            limit: The most lines to give entries of, which is the number of distinct `seq`. A
                message is one line, with its reasoning, text and calls. None or 0 gives all.
            follow: Then wait for more, until the limit is reached or the store is closed.

        Raises:
            InvalidInputError: Both `before` and `follow` are given.
        """
        low = 0 if after is None else arguments.count(after, "after")
        high = None if before is None else arguments.count(before, "before")
        most = arguments.limit(limit)
        if follow and high is not None:
            raise InvalidInputError("a transcript that is followed has no end: leave out `before`")
        log = engine.reading.SessionLog.of(self._scope, id)
        if after is None and high is not None and most:
            return engine.transcript.page_before(self._home, log, high, most)
        return engine.transcript.entries(self._home, log, low, high, most, follow=follow)

    def excerpt(self, id: str, seq: int, context: int = 5) -> Excerpt:
        """Open the transcript at a line, such as a hit's, and return what is there and around it.

        It also gives what search finds and a transcript leaves out: a title, a summary, or a
        tool's result that the model saw only in part. It never gives replaced text.

        Args:
            id: The session, as for `get`.
            seq: The line.
            context: How many lines to give on each side, counted as by `transcript`.

        Raises:
            NotFoundError: The log has no such line.
        """
        line, reach = arguments.count(seq, "seq"), arguments.count(context, "the context")
        log = engine.reading.SessionLog.of(self._scope, id)
        return engine.excerpts.around(self._home, log, line, reach)

    def records(self, id: str, from_seq: int = 1) -> Iterator[LogRecord]:
        """Iterate over the log's lines as they are, replaced text included.

        Args:
            id: The session, as for `get`.
            from_seq: The number of the first line.
        """
        return self.follow(id, from_seq, timeout=0)

    def follow(
        self, id: str, from_seq: int = 1, *, timeout: float | None = None
    ) -> Iterator[LogRecord]:
        """Iterate as `records` does, and then over new lines as they arrive.

        Args:
            id: The session, as for `get`.
            from_seq: The number of the first line.
            timeout: Stop once nothing has come for so many seconds. Closing the store stops it too.
        """
        first = arguments.count(max(arguments.number(from_seq, "from_seq"), 0), "from_seq")
        quiet = None if timeout is None else arguments.seconds(timeout, "the timeout")
        log = engine.reading.SessionLog.of(self._scope, id)
        return Stream(engine.following.records(log, first, quiet, self._is_closed))

    def data(self, id: str, name: str) -> Iterator[DataEntry]:
        """Iterate over what `add_data` stored, newest first. Only what you take is read.

        Args:
            id: The session, as for `get`.
            name: The name that it was stored under.
        """
        log = engine.reading.SessionLog.of(self._scope, id)
        return engine.saved.data(log, arguments.text(name, "the data's name"))


def scope_of(view: Queries) -> Scope:
    """For `transfer`, whose functions take a view and work below it."""
    return arguments.instance(view, Queries, "the store")._scope  # noqa: SLF001
