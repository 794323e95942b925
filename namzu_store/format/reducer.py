"""Moves a session's `State` through the records of its log.

What grows with a log (edges, checkpoints, notes) leaves as keyed changes, for the index or a
writer's cache to keep.
"""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, get_args

import msgspec
from msgspec import Struct

from namzu_store import values
from namzu_store.dialects import foreign, text
from namzu_store.dialects.touches import Touch
from namzu_store.format import facts, labels, refs, spend, touched
from namzu_store.format import records as r
from namzu_store.format.chain import Head
from namzu_store.format.ledger import Ledger, TurnState
from namzu_store.format.lineage import Claim
from namzu_store.format.refs import StoredRef
from namzu_store.format.spend import Spend
from namzu_store.format.state import EdgePatch, State, Tombstone, Traits
from namzu_store.model import (
    Attribution,
    Edge,
    EdgeKind,
    Handoff,
    Note,
    Project,
    Summary,
    Thread,
)

Change = tuple[str, str, dict[str, Any] | None]
"""(kind, key, fields to set). None removes the key."""

_REF_KINDS = {"ag-ui": "thread", "a2a": "context"}
_SUM, _TOTAL = r.UsageNote(kind="sum"), r.UsageNote(kind="total")
_ENDED_AS = {"failed": "failed", "pending": "pending", "running": "active"}


class Reducer:
    """`bad_records` are the (seq, why) of the records that made no sense.

    `tool_calls` are each answer's by its seq, kept so that search need not read them again.
    `touches` are the files that calls read or edit, after the call's number and its seq.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.ledger = Ledger(state.totals)
        self.changes: list[Change] = []
        self.bad_records: list[tuple[int, str]] = []
        self.tool_calls: dict[int, list[text.ToolCall]] = {}
        self.touches: list[tuple[int, int, Touch]] = []

    def advance(self, records: Iterable[r.Record], head: Head) -> None:
        record, handlers = None, self._HANDLERS
        for record in records:
            if handler := handlers.get(type(record)):
                handler(self, record)
        if record:
            self.state.updated_at = record.ts
        self.changes += [("model", model, {}) for model in self.ledger.models]
        self.ledger.models.clear()
        self.state.head = head

    def _started(self, record: r.SessionStarted) -> None:
        state = self.state
        state.id, state.created_at = record.session_id.lower(), record.ts
        state.project_id, state.cwd = record.project_id, record.cwd
        state.agent_name = foreign.text(record.agent and record.agent.name)
        state.tenant_id = record.tenant_id and record.tenant_id.lower()
        state.thread_id = record.topic_id and record.topic_id.lower()
        if parent := record.parent:
            kind: Any = parent.kind if parent.kind in get_args(EdgeKind) else "agent_spawn"
            edge = Edge(
                parent.session_id.lower(), record.ts, kind, tool_call_id=parent.tool_call_id
            )
            root_id = parent.root_session_id and parent.root_session_id.lower()
            state.traits.claim = Claim(edge, root_id=root_id, depth=parent.depth)
        if fork := record.forked_from:
            source = fork.session_id.lower()
            state.traits.forked_from = Attribution(source, record.ts, 0, fork.checkpoint_id)
        self._origin(record.origin, record.ts)

    def _origin(self, origin: r.Origin | None, ts: str) -> None:
        if origin and origin.external_session_id:
            kind = _REF_KINDS.get(origin.protocol, "session")
            self._add_ref(StoredRef(origin.protocol, origin.external_session_id, kind), ts)
        if origin and origin.external_turn_id:
            key = refs.key(StoredRef(origin.protocol, origin.external_turn_id, "turn"))
            self.changes.append(("ref", key, {"at": ts}))

    def _add_ref(self, ref: StoredRef, ts: str) -> None:
        if ref not in self.state.refs:
            self.state.refs += (ref,)
            self.changes.append(("ref", refs.key(ref), {"at": ts}))

    def _updated(self, record: r.SessionUpdated) -> None:
        state = self.state
        if record.title is not None:
            state.set_title = text.one_line(record.title, text.MAX_TITLE)
            state.title_is_derived = record.title_source == "derived"
        if record.archived is not None:
            state.archived = record.archived
        if changed := record.external_refs:
            for added in changed.add:
                self._add_ref(StoredRef(added.protocol, added.external_id, added.kind), record.ts)
            for removed in changed.remove:
                gone = StoredRef(removed.protocol, removed.external_id, removed.kind)
                state.refs = tuple(ref for ref in state.refs if ref != gone)
                self.changes.append(("ref", refs.key(gone), None))

    def _turn_started(self, record: r.TurnStarted) -> None:
        self.ledger.start(record, self.state.traits.branch)
        self._origin(record.origin, record.ts)

    def _turn_paused(self, record: r.TurnPaused) -> None:
        if turn := self.ledger.active(record):
            turn.status, self.state.totals.repeating = "paused", False

    def _turn_resuming(self, record: r.TurnResuming) -> None:
        if turn := self.ledger.active(record):
            turn.status, turn.gen = "open", record.gen

    def _turn_closed(self, record: r.TurnCompleted | r.TurnFailed) -> None:
        if (turn := self.ledger.close(record)) and (settled := record.settlement):
            if settled.usage:
                self._settle(turn, spend.recorded(settled.usage, settled.cost), record.ts)
            # Our fork copies turns before it has had a writer, and does not run them.
            fork = self.state.traits.forked_from
            is_unrun = settled.iterations == 0 and not turn.has_usage
            if fork and fork.through_seq and record.gen == 1 and is_unrun:
                self.ledger.inherit(turn)
        for decision_id in list(self.state.open_decisions):
            self._settle_decision(decision_id, record.ts, status="expired")

    def _settle(self, turn: TurnState, spent: Spend, ts: str) -> None:
        """A settlement mostly repeats the running total, and what it adds is of no one call."""
        running = turn.spent.minus(turn.earlier)
        if spent.tokens != running.tokens or round(spent.dollars - running.dollars, 10):
            spent = spent._replace(cache_write_1h=max(spent.cache_write_1h, running.cache_write_1h))
            at = turn.started_at if turn.is_imported else ts
            self.ledger.spend(turn, spent, at, self._note(turn, spent) or _SUM)

    def _usage(self, record: r.UsageUpdated) -> None:
        if turn := self.ledger.active(record):
            spent = spend.recorded(record.usage, record.cost)
            self.ledger.spend(turn, spent, record.ts, record.note or self._note(turn, spent))

    def _late_usage(self, late: r.LateUsage, ts: str) -> None:
        if turn := self.state.totals.last:
            spent = spend.recorded(late.usage, late.cost)
            self.ledger.add_late(spent, ts, late.note or self._note(turn, spent))

    def _note(self, turn: TurnState, spent: Spend) -> r.UsageNote | None:
        """For usage that has none. Imports once had only sums, and Claude Code's running cost."""
        if not turn.is_imported:
            return None
        return _TOTAL if spent.dollars and self.state.source == "claude-code" else _SUM

    def _message(self, record: r.Message) -> None:
        body, state = record.content, self.state
        if body is None:
            self.bad_records.append((record.seq, "the message has no body"))
            return
        if body.get("role") == "assistant":
            calls = self.tool_calls[record.seq] = text.tool_calls(body)
            if not state.totals.repeating:
                self.ledger.answered()
                for call in calls:
                    self._tool_call(record, *call)
            return
        for call_id, _, is_error in text.tool_results(body):
            known = state.totals.calls.get(call_id)
            if known and known.is_error is None:
                self.ledger.finish(known, is_error, record.ts)
        first = state.prompt_title is None and record.kind != "context" and text.is_prompt(body)
        first = first and not (state.totals.last and state.totals.last.is_inherited)
        if first or record.message_id == state.prompt_id:
            state.prompt_id = record.message_id
            state.prompt_title = state.replaced_titles.get(record.message_id, text.title_of(body))

    def _replaced(self, record: r.MessageReplaced) -> None:
        state, target = self.state, record.target_message_id
        if state.prompt_id in (None, target):
            state.replaced_titles[target] = text.title_of(record.content or {})
        if state.prompt_id == target:
            state.prompt_title = state.replaced_titles[target]
            if state.title_is_derived:  # it may quote what was removed
                state.set_title = None

    def _tool_executing(self, record: r.ToolExecuting) -> None:
        self._tool_call(record, record.tool_use_id, record.tool_name, record.input)

    def _tool_call(self, record: r.Record, call_id: str, name: str | None, given: Any) -> None:
        totals = self.state.totals
        is_new = call_id not in totals.calls and not (totals.last and totals.last.is_inherited)
        call = self.ledger.call(call_id, name, record.ts)
        if is_new and (found := touched.of_call(name, given, self.state.cwd)):
            self.touches += [(call.number, record.seq, touch) for touch in found]

    def _tool_completed(self, record: r.ToolCompleted) -> None:
        call = self.ledger.call(record.tool_use_id, record.tool_name, record.ts)
        call.duration_ms = record.duration_ms
        self.ledger.finish(call, record.is_error, record.ts)

    def _checkpoint(self, record: r.CheckpointWritten) -> None:
        data = {
            "turn_id": record.turn_id,
            "iteration": record.iteration,
            "through_seq": record.through_seq,
            "created_at": record.ts,
        }
        self.changes.append(("checkpoint", record.checkpoint_id, data))

    def _pruned(self, record: r.CheckpointPruned) -> None:
        self.changes += [("checkpoint", key, None) for key in record.checkpoint_ids]

    def _decision_requested(self, record: r.DecisionRequested) -> None:
        data = {
            "turn_id": record.turn_id,
            "request": record.request,
            "requested_at": record.ts,
            "deadline_at": record.deadline_at,
            "status": "pending",
        }
        self.state.open_decisions.append(record.decision_id)
        self.changes.append(("decision", record.decision_id, data))

    def _decision_resolved(self, record: r.DecisionResolved) -> None:
        # As text, since the index merges these fields into the request's and would drop nulls.
        answer = None if record.decision is None else values.dumps(record.decision).decode()
        outcome = {"decision": answer, "resolved_by": msgspec.to_builtins(record.resolver)}
        self._settle_decision(record.decision_id, record.ts, status="resolved", **outcome)

    def _decision_expired(self, record: r.DecisionExpired) -> None:
        self._settle_decision(record.decision_id, record.ts, status="expired")

    def _settle_decision(self, decision_id: str, ts: str, **outcome: object) -> None:
        if decision_id in self.state.open_decisions:
            self.state.open_decisions.remove(decision_id)
            self.changes.append(("decision", decision_id, {"resolved_at": ts, **outcome}))

    def _edge(self, child_id: str, **patch: object) -> None:
        self.changes.append(("edge", child_id.lower(), patch))

    def _child_spawned(self, record: r.ChildSpawned) -> None:
        self._edge(
            record.child_session_id,
            status="active",
            description=record.description and text.one_line(record.description, text.MAX_TITLE),
            spawned_at=record.ts,
            spawn_seq=record.seq,
        )

    def _child_idled(self, record: r.ChildIdled) -> None:
        self._edge(record.child_session_id, status="idle")

    def _child_ended(self, record: r.ChildEnded) -> None:
        spent, status = spend.recorded(record.usage, record.cost), _ENDED_AS.get(record.status)
        used = {"tokens": spent.tokens, "cost": spent.cost, "unpriced": spent.unpriced}
        self._edge(record.child_session_id, status=status or "idle", **used)

    def _audit(self, record: r.Audit) -> None:
        kind = record.action.removeprefix(facts.ACTION_PREFIX)
        if kind == record.action or kind not in facts.SCHEMAS:
            return
        try:
            if record.fact is None:
                raise msgspec.ValidationError("its data is not a JSON object")
            self._fact(kind, record.fact, record)
        except (msgspec.ValidationError, UnicodeEncodeError) as error:
            self.bad_records.append((record.seq, f"the {kind} record was passed over: {error}"))

    def _fact(self, kind: str, data: facts.Fact, record: r.Audit) -> None:
        state = self.state
        match kind:
            case "session":
                self._traits(data, record.seq)
            case "edge":
                patch = msgspec.to_builtins(msgspec.convert(data, EdgePatch))
                if patch.get("removed") is False:
                    patch["spawn_seq"] = record.seq
                self._edge(**patch)
            case "handoff":
                self._handoff(msgspec.convert(data, Handoff), record)
            case "summary":
                state.summary = state.summary or msgspec.convert(data, Summary)
                state.traits.held = None
            case "continuation":
                last = state.totals.last
                is_inherited = last is not None and last.is_inherited
                state.totals.continuing = data.get("inherited", is_inherited) == is_inherited
                state.totals.repeating = data.get("repeats") is True
            case "usage":
                self._late_usage(msgspec.convert(data, r.LateUsage), record.ts)
            case "inherited":
                state.totals.inheriting = True
            case "rewind" if data == {"to": None}:  # a framework took its first prompt back
                state.prompt_id = state.prompt_title = None
            case "tombstone":
                state.tombstone = msgspec.convert(data, Tombstone)
            case "metadata":
                self._metadata(msgspec.convert(data, labels.Metadata).value)
            case "annotation":
                made = msgspec.convert(data, labels.Annotated)
                self.changes.append((kind, made.key, msgspec.structs.asdict(made)))
            case "project" | "thread" | "note":
                self._project_fact(kind, data)

    def _traits(self, data: facts.Fact, seq: int) -> None:
        traits, given = self.state.traits, msgspec.convert(data, Traits)
        if "tags" in data:
            self.changes += [("tag", tag, None) for tag in traits.tags]
            self.changes += [("tag", tag, {}) for tag in given.tags]
        if "branch" in data:
            self.ledger.move_to(given.branch)
            self.changes += [("branch", given.branch, {})] if given.branch else []
        if given.checkout:
            self.changes.append(("checkout", given.checkout, {}))
        if "claim" in data:
            self.state.claim_seq = seq
        for name in data.keys() & set(Traits.__struct_fields__):
            setattr(traits, name, getattr(given, name))

    def _metadata(self, given: dict[str, Any]) -> None:
        before = labels.metadata_keys(values.loads(self.state.metadata))
        self.changes += [("metadata", key, None) for key in before]
        self.changes += [("metadata", key, {}) for key in labels.metadata_keys(given)]
        self.state.metadata = values.dumps(given).decode()

    def _handoff(self, handoff: Handoff, record: r.Audit) -> None:
        traits = self.state.traits
        traits.owner_version = handoff.owner_version
        if len(handoff.recipients) == 1:
            traits.previous_actors += (traits.actor,) if traits.actor else ()
            traits.actor = handoff.recipients[0]
        else:
            traits.held = "awaiting_merge"
        for number, child_id in enumerate(handoff.child_ids):
            self._edge(child_id, status="pending", spawn_seq=record.seq + number / 2**20)
        self.changes.append(
            ("handoff", handoff.id, msgspec.to_builtins(handoff) | {"at": record.ts})
        )

    def _project_fact(self, kind: str, data: facts.Fact) -> None:
        key = str(data.get("id", ""))
        if data.get("deleted"):
            self.changes.append((kind, key, None))
            return
        # The folder that the log is in says which project this is, so that it can move.
        shapes: dict[str, type[Struct]] = {"project": Project, "thread": Thread, "note": Note}
        msgspec.convert({"project": "", "slug": "", "cwd": None, "name": ""} | data, shapes[kind])
        self.changes.append((kind, key, data))

    _HANDLERS: ClassVar[dict[type[r.Record], Callable[["Reducer", Any], None]]] = {
        r.SessionStarted: _started,
        r.SessionUpdated: _updated,
        r.TurnStarted: _turn_started,
        r.TurnPaused: _turn_paused,
        r.TurnResuming: _turn_resuming,
        r.TurnCompleted: _turn_closed,
        r.TurnFailed: _turn_closed,
        r.UsageUpdated: _usage,
        r.Message: _message,
        r.MessageReplaced: _replaced,
        r.ToolExecuting: _tool_executing,
        r.ToolCompleted: _tool_completed,
        r.CheckpointWritten: _checkpoint,
        r.CheckpointPruned: _pruned,
        r.DecisionRequested: _decision_requested,
        r.DecisionResolved: _decision_resolved,
        r.DecisionExpired: _decision_expired,
        r.ChildSpawned: _child_spawned,
        r.ChildIdled: _child_idled,
        r.ChildEnded: _child_ended,
        r.Audit: _audit,
    }
