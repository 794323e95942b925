"""Turns a source session's events into records, leaving out those that are stored."""

from collections import Counter
from typing import Any

import msgspec

from namzu_store.dialects import foreign, text
from namzu_store.dialects.turns import TurnGrouper
from namzu_store.engine import checkpoints
from namzu_store.engine.journal import Journal
from namzu_store.engine.tenants import Tenant
from namzu_store.format import drafts, ids
from namzu_store.format.fold import BRANCH
from namzu_store.format.records import UsageNote
from namzu_store.format.spend import Spend
from namzu_store.format.state import Traits
from namzu_store.model import Body, ExternalRef, Summary
from namzu_store.transfer.importers import events
from namzu_store.transfer.importers.events import SourceSession
from namzu_store.transfer.recording.bookmarks import Bookmark, Position
from namzu_store.transfer.recording.screen import Screen
from namzu_store.transfer.recording.stored import Survey
from namzu_store.transfer.recording.turns import TurnWriter


def _message_id(key: str) -> str:
    return ids.derived_id("message", key)


class Recorder:
    """With no journal, it only counts.

    Attributes:
        written: The last record and time of each message that was new, by the message's id.
        lacks_context: Whether the source has returned to a branch that the log has left out.
        lacks_ending: Whether the last turn ended badly after an import had closed it as completed.
    """

    def __init__(
        self,
        journal: Journal | None,
        survey: Survey,
        tenant: Tenant,
        session: SourceSession,
        screen: Screen,
        position: Position | None = None,
    ) -> None:
        self._survey, self._stored = survey, survey.stored
        self._tenant, self._session, self._screen = tenant, session, screen
        self._out = TurnWriter(journal, self._stored, session.at)
        self._position = position or Position()
        self._grouper = TurnGrouper(prompted=self._position.is_prompted)
        self._title = ""
        self._has_changed_earlier_turn = False
        self._is_wrapper = False
        self._bookmark: tuple[bytes, Position] | None = None
        self._records_since: set[str] = set()
        self._calls_since: set[str] = set()
        self.written: dict[str, tuple[str, str]] = {}
        self.unknown: Counter[str] = Counter()
        self.lacks_context = False
        self.lacks_ending = False

    @property
    def changed(self) -> bool:
        return self._out.changed

    @property
    def at(self) -> str:
        return self._out.at

    def take(self, event: events.Event) -> None:
        match event:
            case events.Message():
                self._message(event)
            case events.Call():
                self._call(event)
            case events.Bookmark():
                self._position.is_prompted = self._grouper.prompted
                self._bookmark = event.state, msgspec.structs.replace(self._position)
                self._records_since, self._calls_since = set(), set()
            case events.RunningCost():
                self._running_cost(event)
            case events.TurnEnd():
                self._end_turn(event)
            case events.Title():
                self._title = foreign.title(event.text) or self._title
            case events.Unknown():
                self.unknown[foreign.title(event.kind)[:80]] += 1
            case events.Rewind() if record_id := self._new("cut", event.key):
                self._out.at = event.at
                marked = self._out.fact("rewind", {"to": event.to and _message_id(event.to)})
                self._out.write(marked, record_id)
            case events.Compaction() if record_id := self._new("cut", event.key):
                self._out.at = event.at
                keep = list(map(_message_id, event.keep))
                self._compact(event.summary, keep, event.strategy, record_id)
            case events.Context():
                self._context(event)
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

    def finish(self) -> Bookmark | None:
        """Returns where the next import can go on."""
        stored = self._stored
        self._out.finish()
        self._title = self._screen(self._title, "title")
        if self._title not in ("", stored.title) and not stored.is_named:
            stored.title = self._title
            self._out.write(drafts.titled(self._title))
        if self._bookmark is None:
            return None
        recent = msgspec.structs.replace(
            stored,
            records=self._records_since,
            calls={key: stored.calls[key] for key in self._calls_since},
            summed=stored.summed & self._records_since,
        )
        return Bookmark(*self._bookmark, recent)

    def _new(self, kind: str, key: str) -> str | None:
        """An id for the event's record, unless that is stored already.

        Logs hold ids that were derived from these kinds and keys, so they must never change.
        """
        record_id = ids.derived_id(kind, key)
        self._records_since.add(record_id)
        if kind == "message":
            self._position.is_summed = record_id in self._stored.summed
        if record_id in self._stored.records:
            return None
        self._stored.records.add(record_id)
        return record_id

    def _starts_turn(self, message: events.Message) -> bool:
        """A turn is inherited whole or not at all."""
        crosses = message.is_inherited != self._position.is_inherited
        if crosses:
            self._position.is_inherited, self._grouper = message.is_inherited, TurnGrouper()
        was_wrapper, self._is_wrapper = (
            self._is_wrapper,
            bool(message.part_of and message.is_context),
        )
        opens = self._is_wrapper or (message.is_prompt and not was_wrapper)
        return self._grouper.starts_turn(opens) or crosses

    def _message(self, message: events.Message) -> None:
        out = self._out
        if message.part_of and _message_id(message.part_of) in self._stored.summed:
            return
        if starts := self._starts_turn(message):
            out.end()
        record_id, out.at = self._new("message", message.key), message.at
        if record_id is None:
            self._has_changed_earlier_turn |= starts and bool(self.written)
            return
        body = self._screen(drafts.as_body(message.body))
        message.system_prompt = self._screen(message.system_prompt)
        is_own_key = message.message_key in (None, "", message.key)
        message_id = record_id if is_own_key else _message_id(message.message_key or "")
        is_first = out.turn is None
        is_revised = message_id in self._survey.messages
        turn = out.turn or out.start(message, message_id, is_new=starts and not is_revised)
        if message.tool and not is_first:
            name, took = message.tool
            for call_id, result, failed in text.tool_results(body):
                out.write(drafts.tool_completed(turn.turn_id, call_id, name, result, failed, took))
        kind = "prompt" if message.is_prompt else "context" if message.is_context else None
        out.write(drafts.message(turn.turn_id, message_id, body, out.spill, kind), record_id)
        turn.iteration += body["role"] == "assistant"
        self.written[message_id] = record_id, message.at
        self._survey.context[message_id] = True
        branch = self._screen(message.branch or self._stored.branch or self._session.branch)
        if branch != self._stored.branch:
            self._stored.branch = branch
            out.write(out.fact("session", {"branch": branch}))
        if is_first:
            out.spend_early()

    def _end_turn(self, ending: events.TurnEnd) -> None:
        out = self._out
        out.at = ending.at or out.at
        if ending.at and ending.status != "completed" and out.turn is None:
            self.lacks_ending |= "" < self._stored.completed_at < ending.at
        out.end(ending.status, self._screen(ending.error))

    def _call(self, call: events.Call) -> None:
        if self._position.is_summed:
            return
        before = self._stored.calls.get(call.key)
        more = call.spent.beyond(before) if before else call.spent
        self._stored.calls[call.key] = before.plus(more) if before else more
        self._calls_since.add(call.key)
        # A call that took nothing tells that a turn's answer was free, and has no row to count in.
        if more.tokens or more.dollars or (self._out.turn and not before):
            self._out.at = call.at
            kind: Any = "sum" if call.is_sum else "call"
            self._out.spend(more, UsageNote(call.model, call.key, kind=kind))

    def _running_cost(self, cost: events.RunningCost) -> None:
        before, self._position.cost_by_model = self._position.cost_by_model, cost.by_model
        more = round(cost.dollars - self._stored.dollars, 10)
        if more <= 0:
            return
        self._stored.dollars = cost.dollars
        grown = {model: now - before.get(model, 0) for model, now in cost.by_model.items()}
        whole = sum(part for part in grown.values() if part > 0)
        shares = {model: more * part / whole for model, part in grown.items() if part > 0}
        note = UsageNote(kind="total", since=cost.since, shares=shares or None)
        self._out.spend(Spend(dollars=more), note)

    def _compact(
        self, summary: list[Body], keep: list[str], strategy: str, record_id: str | None
    ) -> None:
        out, bodies = self._out, [self._screen(drafts.as_body(body)) for body in summary]
        out.write(drafts.compaction(bodies, out.last_seq(), keep, out.spill, strategy), record_id)
        self._survey.compact(keep, for_branches=strategy == BRANCH)

    def _context(self, context: events.Context) -> None:
        """One compaction for all rewinds, since each must name every message that it keeps."""
        now, wanted = self._survey.context, set(map(_message_id, context.keep))
        self.lacks_context = not wanted.isdisjoint(self._survey.left_out)
        keep = [key for key, is_imported in now.items() if key in wanted or not is_imported]
        if context.is_exact:
            imported = [key for key in keep if now[key]]
            is_in_order = imported == list(map(_message_id, context.keep))
            self.lacks_context |= self._has_changed_earlier_turn or not is_in_order
        if len(keep) < len(now):
            self._compact(context.summary, keep, BRANCH, None)

    def _checkpoint(self, checkpoint: events.Checkpoint, record_id: str) -> None:
        out = self._out
        if out.journal and out.turn:
            progress = msgspec.structs.replace(
                out.turn, iteration=checkpoint.iteration, spent=checkpoint.spent
            )
            checkpoint_id = ids.derived_id("checkpoint", checkpoint.key)
            out.flush()
            _, record = checkpoints.write_file(
                out.journal, progress, None, checkpoint_id, checkpoint.at
            )
            out.write(record, record_id)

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
        return self._tenant.session_id(ExternalRef(self._session.ref.protocol, name))

    def _fact(self, kind: str, at: str, data: dict[str, Any]) -> None:
        out, record_id = self._out, self._new(kind, repr(data))
        if record_id is None:
            return
        out.at, data = max(out.at, at), self._screen(data)
        if kind == "archived":
            record = drafts.record("session_updated", archived=True)
        elif kind == "data":
            tenant_id = out.journal.tenant_id if out.journal else None
            record = drafts.data(tenant_id, data["name"], data["value"], out.spill)
        else:
            record = out.fact(kind, data)
        out.write(record, record_id)
