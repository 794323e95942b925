"""Writes a source session's events into its log, leaving out those that are there."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.dialects import foreign, text
from namzu_store.dialects.turns import TurnGrouper
from namzu_store.engine import checkpoints, reading
from namzu_store.engine.journal import Journal
from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.errors import InvalidInputError, RefusedError
from namzu_store.format import drafts, ids, spend
from namzu_store.format import records as r
from namzu_store.format.chain import Draft
from namzu_store.format.lineage import Claim
from namzu_store.format.spend import NOTHING, Spend
from namzu_store.format.state import Traits
from namzu_store.model import Attribution, Edge, ExternalRef, Problem, Summary
from namzu_store.operations import create
from namzu_store.transfer.importers import events, files
from namzu_store.transfer.importers.events import SourceSession

_WRITER_WAIT = 5.0


class Stored(msgspec.Struct):
    """What earlier imports left in a log. Their ids are derived, and nobody else's are."""

    records: set[str] = set()
    spent: Spend = NOTHING
    has_turns: bool = False
    ends_on_start: bool = False

    @classmethod
    def of(cls, session: reading.SessionLog) -> "Stored":
        stored, running = cls(), NOTHING
        with session.opened() as log:
            for record in log.records():
                if not (ids.is_uuid(record.id) and ids.is_derived(record.id)):
                    continue
                stored.records.add(record.id)
                stored.ends_on_start = isinstance(record, r.TurnStarted)
                stored.has_turns |= stored.ends_on_start
                if isinstance(record, r.TurnCompleted | r.TurnFailed) and record.settlement:
                    running = spend.recorded(record.settlement.usage, record.settlement.cost)
                elif isinstance(record, r.Audit) and record.action.endswith(".usage"):
                    late = msgspec.convert(record.fact, r.Settlement)
                    running = spend.recorded(late.usage, late.cost)
                else:
                    continue
                stored.spent = stored.spent.plus(running)
        return stored


class Recorder:
    """With no journal, it only counts."""

    def __init__(
        self, journal: Journal | None, stored: Stored, tenant: Tenant, session: SourceSession
    ) -> None:
        self._journal, self._stored, self._at = journal, stored, session.at
        self._tenant, self._protocol = tenant, session.ref.protocol
        self._tenant_id = journal.tenant_id if journal else None
        self._total = NOTHING
        self._grouper = TurnGrouper()
        self._turn: checkpoints.TurnProgress | None = None
        self.messages = 0
        self.changed = False

    def take(self, event: events.Event) -> None:
        match event:
            case events.Message():
                self._message(event)
            case events.Spent():
                self._total = event.total
            case events.TurnEnd():
                self._at = event.at or self._at
                self.settle(event.status, event.error)
            case events.Title():
                title = foreign.title(event.text)
                if title and (record_id := self._new("title", title)):
                    self._write(drafts.titled(title), record_id)
            case events.Compaction() if record_id := self._new("cut", event.key):
                self._compaction(event, record_id)
            case events.Checkpoint() if record_id := self._new("mark", event.key):
                self._checkpoint(event, record_id)
            case events.Summarized():
                summary = self._with_our_ids(event.summary)
                self._fact("summary", summary.at, msgspec.to_builtins(summary))
            case events.Ownership():
                traits = Traits(
                    actor=event.actor,
                    previous_actors=event.previous_actors,
                    owner_version=event.version,
                    held=event.held,
                )
                if described := msgspec.to_builtins(traits):
                    self._fact("session", event.at, described)
            case events.Archived():
                self._fact("archived", event.at, {})
            case events.Data():
                self._fact("data", event.at, {"name": event.name, "value": event.value})

    def _new(self, kind: str, key: str) -> str | None:
        """An id for the event's record, unless that is stored already.

        Logs hold ids that were derived from these kinds and keys, so they must never change.
        """
        record_id = ids.derived_id(kind, key)
        return None if record_id in self._stored.records else record_id

    def _write(self, record: Draft, record_id: str | None = None) -> None:
        record.id = record_id or ids.derived_id(ids.new_id())
        record.ts = self._at
        self._stored.records.add(record.id)
        self.changed = True
        if self._journal:
            self._journal.write(record)

    def _spill(self, body: drafts.Spilled, other_key: str) -> dict[str, object]:
        return self._journal.spill(body, other_key) if self._journal else {}

    def _message(self, message: events.Message) -> None:
        if starts := self._grouper.starts_turn(message.is_prompt):
            self.settle()
        record_id = self._new("message", message.key)
        if record_id is None:
            self._at = message.at
            return
        body = drafts.as_body(message.body)
        message_id = (
            ids.derived_id("message", message.message_key) if message.message_key else record_id
        )
        self._at = message.at
        is_first = self._turn is None
        turn = self._turn or self._start(message, message_id, starts)
        if message.tool and not is_first:
            name, took = message.tool
            for call_id, result, failed in text.tool_results(body):
                self._write(
                    drafts.tool_completed(turn.turn_id, call_id, name, result, failed, took)
                )
        kind = "prompt" if message.is_prompt else "context" if message.is_context else None
        self._write(drafts.message(turn.turn_id, message_id, body, self._spill, kind), record_id)
        turn.iteration += body["role"] == "assistant"
        self.messages += 1

    def _start(
        self, message: events.Message, message_id: str, starts: bool
    ) -> checkpoints.TurnProgress:
        stored = self._stored
        self._clear_the_way()
        if stored.has_turns and (stored.ends_on_start or not starts):
            self._write(drafts.fact("continuation", self._tenant_id, {}))
        stored.has_turns, stored.ends_on_start = True, False
        turn_id = ids.derived_id(ids.new_id())
        prompt = message.system_prompt and message.system_prompt[: values.MAX_LINE // 8]
        self._write(
            drafts.turn_started(
                turn_id, message_id, message.model or "unknown", systemPrompt=prompt
            )
        )
        self._turn = checkpoints.TurnProgress(turn_id, self._at)
        return self._turn

    def _clear_the_way(self) -> None:
        """A turn of an import that crashed is carried on; anyone else's was interrupted."""
        phase, turn_id = self._journal.mark if self._journal else ("none", None)
        if phase == "interrupted" and turn_id and ids.is_derived(turn_id):
            self._write(
                drafts.turn_completed(turn_id, "", drafts.settlement("completed"), self._spill)
            )
        elif phase == "interrupted" and turn_id:
            self._write(drafts.turn_cut_short(turn_id, "interrupted"), ids.new_id())

    def settle(self, status: str = "completed", error: str = "") -> None:
        """End the turn, charging it whatever the log has not been charged yet."""
        owed = self._total.beyond(self._stored.spent)
        owed = owed._replace(unpriced=owed.tokens).priced_as_one()
        turn, self._turn = self._turn, None
        if turn:
            self._close(turn, status, error, owed)
        elif self._stored.has_turns and (owed.tokens or owed.dollars):
            self._clear_the_way()
            self._write(drafts.fact("usage", self._tenant_id, owed.payload()))
        else:
            return
        self._stored.spent = self._stored.spent.plus(owed)

    def finish(self) -> None:
        self.settle()
        if self._journal and ids.is_derived(self._journal.mark.id or ids.new_id()):
            self._clear_the_way()

    def _close(self, turn: checkpoints.TurnProgress, status: str, error: str, owed: Spend) -> None:
        took = datetime.fromisoformat(self._at) - datetime.fromisoformat(turn.started_at)
        ended = status if status in ("completed", "cancelled") else "failed"
        settled = drafts.settlement(
            ended, owed, turn.iteration, max(0, int(took.total_seconds() * 1000))
        )
        if ended != "failed":
            self._write(drafts.turn_completed(turn.turn_id, "", settled, self._spill))
            return
        self._write(drafts.record("token_usage_updated", turn.turn_id, **owed.payload()))
        self._write(
            drafts.turn_failed(turn.turn_id, status, error or f"The run was {status}.", settled)
        )

    def _compaction(self, compaction: events.Compaction, record_id: str) -> None:
        self._clear_the_way()
        self._at = compaction.at
        keep = [ids.derived_id("message", key) for key in compaction.keep]
        summary = [drafts.as_body(body) for body in compaction.summary]
        through = self._journal.appender.head.seq if self._journal else 1
        self._write(
            drafts.compaction(summary, through, keep, self._spill, compaction.strategy), record_id
        )

    def _checkpoint(self, checkpoint: events.Checkpoint, record_id: str) -> None:
        if self._journal and self._turn:
            progress = msgspec.structs.replace(
                self._turn, iteration=checkpoint.iteration, spent=checkpoint.spent
            )
            checkpoint_id = ids.derived_id("checkpoint", checkpoint.key)
            _, record = checkpoints.write_file(
                self._journal, progress, None, checkpoint_id, checkpoint.at
            )
            self._write(record, record_id)

    def _with_our_ids(self, summary: Summary) -> Summary:
        deliverables = tuple(
            msgspec.structs.replace(
                item, session_id=item.session_id and self._id_of(item.session_id)
            )
            for item in summary.deliverables
        )
        summary_id = summary.id or self._id_of(summary.at)
        return msgspec.structs.replace(summary, id=summary_id, deliverables=deliverables)

    def _id_of(self, name: str) -> str:
        return self._tenant.session_id(ExternalRef(self._protocol, name))

    def _fact(self, kind: str, at: str, data: dict[str, Any]) -> None:
        record_id = self._new(kind, repr(data))
        if record_id is None:
            return
        self._at = max(self._at, at)
        if kind == "archived":
            record = drafts.record("session_updated", archived=True)
        elif kind == "data":
            record = drafts.data(self._tenant_id, data["name"], data["value"], self._spill)
        else:
            record = drafts.fact(kind, self._tenant_id, data)
        self._write(record, record_id)


def _origin(tenant: Tenant, session: SourceSession) -> Traits:
    traits = Traits()
    if session.parent:
        fields = msgspec.structs.asdict(session.parent)
        traits.claim = Claim(Edge(tenant.session_id(fields.pop("ref")), **fields))
    if session.forked_from:
        traits.forked_from = Attribution(tenant.session_id(session.forked_from), session.at, 0)
    return traits


@contextmanager
def _journal(
    scope: Scope, session_id: str, session: SourceSession
) -> Iterator[tuple[Journal, bool]]:
    """The session's journal, and whether it is new. A new one appears only when it is whole."""
    if scope.home.finder.locate(session_id):
        with scope.home.journals.editing(session_id, _WRITER_WAIT) as journal:
            yield journal, False
        return
    refs = (session.ref, *session.more_refs)
    new = create.NewSession(
        id=session_id,
        cwd=session.cwd,
        agent=session.agent,
        refs=refs,
        traits=_origin(scope.tenant, session),
        at=session.at,
    )
    with create.root(scope, new, session.thread, writer=False) as journal:
        yield journal, True


def record(
    scope: Scope, session: SourceSession, source: str, problems: list[Problem], dry_run: bool
) -> tuple[str, int]:
    """Returns added, updated or unchanged, and how many messages were new."""
    session_id = scope.tenant.session_id(session.ref)
    place = scope.home.finder.locate(session_id)
    if place and place.cold:
        message = f"session {session_id} is in cold storage; restore it to import what is new"
        raise RefusedError(message, reason="archived")
    if dry_run:
        stored = Stored.of(reading.SessionLog(scope.home.finder, place)) if place else Stored()
        recorder = Recorder(None, stored, scope.tenant, session)
        _take_all(recorder, session, source, problems)
        is_new = place is None
    else:
        with _journal(scope, session_id, session) as (journal, is_new), journal.batch():
            stored = (
                Stored()
                if is_new
                else Stored.of(reading.SessionLog(scope.home.finder, journal.place))
            )
            recorder = Recorder(journal, stored, scope.tenant, session)
            _take_all(recorder, session, source, problems)
    return "added" if is_new else "updated" if recorder.changed else "unchanged", recorder.messages


def _take_all(
    recorder: Recorder, session: SourceSession, source: str, problems: list[Problem]
) -> None:
    for event in session.events:
        try:
            recorder.take(event)
        except InvalidInputError as error:
            files.report(
                problems, source, None, f"a record of {getattr(event, 'at', '?')}: {error}"
            )
    recorder.finish()
