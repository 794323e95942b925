"""Checkpoints, what a turn already did, and starting again from an earlier point."""

from collections.abc import Iterable, Iterator

import msgspec

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.errors import InvalidInputError, MutationNotApplicableError, NotFoundError
from namzu_store.format import drafts, fold, ids
from namzu_store.format import records as r
from namzu_store.format.state import Traits
from namzu_store.index.query import catalogue
from namzu_store.log.reader import LogFile
from namzu_store.model import (
    Attribution,
    Body,
    Checkpoint,
    CompletedTool,
    Decision,
    Replay,
    ToolResponse,
)
from namzu_store.api import arguments
from namzu_store.operations import create
from namzu_store.engine import checkpoints
from namzu_store.engine import family
from namzu_store.engine import reading
from namzu_store.sessions.context import Context, Tenant
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import ProjectLog


class Replays:
    """`store.replay`. All but `fork` only read."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def _log(self, id: str) -> str:
        return self._context.require(id).warm().path

    def checkpoints(self, id: str) -> list[Checkpoint]:
        """Oldest first. A damaged one raises: a short list would resume from the wrong point."""
        with reading.opened(self._log(id)) as log:
            return checkpoints.every(log)

    def checkpoint(self, id: str, checkpoint: str = "latest") -> Checkpoint:
        """By id, or `latest`: the highest iteration of the last turn that has any."""
        with reading.opened(self._log(id)) as log:
            return checkpoints.named(log, checkpoint)

    def completed_tools(self, id: str, turn_id: str | None = None) -> dict[str, CompletedTool]:
        """The finished calls of a turn, by default the last, so that none is made twice."""
        return reading.completed_tools(self._log(id), turn_id)

    def pending_decisions(self, id: str | None = None) -> list[Decision]:
        """What one session, or every paused one, waits on."""
        context = self._context
        if id is None:
            return context.query(lambda db: catalogue.pending_decisions(db, context.tenant.id))
        place, digest = family.read(context.require(id))
        known = digest.whole().facts["decision"]
        return [
            catalogue.decision(key, place.id, known[key]) for key in digest.state.open_decisions
        ]

    def prepare(
        self,
        id: str,
        checkpoint: str = "latest",
        *,
        at_message: str | int | None = None,
        mutations: Iterable[ToolResponse] = (),
    ) -> Replay:
        """The conversation at a checkpoint id, at `latest`, or at `emergency` (all that reached
        the log). `at_message`, an id or a seq, stops after that message instead."""
        place, given = self._context.require(id).warm(), tuple(mutations)
        with reading.opened(place.path) as log:
            whole = at_message is not None or checkpoint == "emergency"
            point = None if whole else checkpoints.named(log, checkpoint)
            through = point.through_seq if point else _seq_of(log, at_message)
            bodies = reading.load(place.path, fold.fold(_up_to(log, through)))
        for mutation in given:
            _inject_tool_response(bodies, mutation)
        attribution = Attribution(place.id, ids.now(), through, point.id if point else None, given)
        return Replay(bodies, point, attribution)

    def fork(
        self,
        id: str,
        checkpoint: str = "emergency",
        *,
        at_message: str | int | None = None,
        mutations: Iterable[ToolResponse] = (),
        title: str | None = None,
    ) -> str:
        """Write what `prepare` gives as a new session that outlives its source; return its id."""
        replay = self.prepare(id, checkpoint, at_message=at_message, mutations=mutations)
        place, digest = family.read(self._context.require(id))
        state, project = digest.state, ProjectLog(self._context, place.slug)
        birth = create.Birth(
            id=ids.new_id(),
            cwd=project.file().cwd or state.cwd or "/",
            title=state.set_title if title is None else arguments.title(title),
            thread_id=state.thread_id,
            traits=Traits(thread=state.traits.thread, actor=state.traits.actor),
        )
        birth.traits.forked_from = _briefly(replay.attribution)
        if point := replay.checkpoint:
            source = {"sessionId": place.id, "turnId": point.turn_id, "checkpointId": point.id}
            birth.lineage["forkedFrom"] = source
        context = self._context.as_tenant(Tenant(state.tenant_id, state.traits.tenant))
        model = state.totals.last and state.totals.last.model
        with create.root(context, birth, None, writer=False) as journal, journal.batch():
            _write_turns(journal, replay.messages, model or "unknown")
        return birth.id


def _seq_of(log: LogFile, message: str | int | None) -> int:
    """Of a message, or with None of the last line."""
    for record, _ in log.backwards():
        if message is None or (
            isinstance(record, r.Message) and message in (record.message_id, record.seq)
        ):
            return record.seq
    raise NotFoundError(f"{log.path} has no message {message!r}")


def _up_to(log: LogFile, seq: int) -> Iterator[r.Record]:
    """With later replacements too: going back must not bring back what a guardrail removed."""
    for record in log.records():
        if record.seq <= seq or (type(record) is r.MessageReplaced and record.reason != "pin-slot"):
            yield record


def _inject_tool_response(bodies: list[Body], mutation: ToolResponse) -> None:
    if not isinstance(mutation, ToolResponse):
        raise InvalidInputError(f"a mutation is a ToolResponse, not {mutation!r:.80}")
    pending = fold.pending_calls(bodies)
    if mutation.call_id not in pending:
        raise MutationNotApplicableError(
            f"tool call {mutation.call_id!r} is not one of those pending: {pending}",
            reason="not_pending",
            pending=pending,
        )
    body = {"role": "tool", "content": mutation.content, "toolCallId": mutation.call_id}
    place = max(n for n, earlier in enumerate(bodies) if text.tool_calls(earlier)) + 1
    while place < len(bodies) and text.tool_results(bodies[place]):
        place += 1
    bodies.insert(place, drafts.as_body(body | ({"isError": True} if mutation.is_error else {})))


def _briefly(attribution: Attribution) -> Attribution:
    """The fork's messages have the injected results in full; its record keeps only short ones."""
    mutations = tuple(
        m if len(values.dumps(m)) < 4096 else ToolResponse(m.call_id, None, m.is_error)
        for m in attribution.mutations
    )
    return msgspec.structs.replace(attribution, mutations=mutations)


def _write_turns(journal: Journal, bodies: list[Body], model: str) -> None:
    """A turn for each prompt. They used no tokens: the source has paid for them."""
    turns: list[list[Body]] = []
    prompted = False
    for body in bodies:
        if not turns or (prompted and text.is_prompt(body)):
            turns.append([])
        prompted |= text.is_prompt(body)
        turns[-1].append(drafts.as_body(body))
    for turn in turns:
        turn_id, message_ids = ids.new_id(), [ids.new_id() for _ in turn]
        journal.write(drafts.turn_started(turn_id, message_ids[0], model))
        for message_id, body in zip(message_ids, turn, strict=True):
            journal.write(drafts.message(turn_id, message_id, body, journal.spill))
        settled = drafts.settlement("completed")
        journal.write(drafts.turn_completed(turn_id, "", settled, journal.spill))
