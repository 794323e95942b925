"""The one writer of a session."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Self

import msgspec

from namzu_store.errors import InvalidInputError, NotFoundError
from namzu_store.format import drafts, ids, rules, spend, text, values
from namzu_store.format import records as r
from namzu_store.format.chain import Draft
from namzu_store.model import (
    Actor,
    Body,
    CompletionMode,
    Deliverable,
    Edge,
    FailureMode,
    KeyDecision,
    Outcome,
    Summary,
    WorkspaceSpec,
)
from namzu_store.sessions import arguments, births, checkpoints, reading, spawning, summaries
from namzu_store.sessions.checkpoints import Progress
from namzu_store.sessions.details import SessionDetails
from namzu_store.sessions.journal import Journal
from namzu_store.sessions.turn import Turn

_REPLACEMENT_REASONS = (
    "history-repair", "guardrail_blocked", "guardrail_rewritten", "review", "pin-slot",
    "outstanding_work", "structured_output",
)  # fmt: skip


class SessionWriter(SessionDetails):
    """Holds a session until it is closed. Threads may share it.

    Each call is on disk when it returns, and one that is refused has written nothing.
    """

    def __init__(self, journal: Journal, child: births.Child | None = None) -> None:
        super().__init__(journal)
        self._child = child
        self._turns: dict[str | None, Turn] = {}
        journal.context.shared.journals[self.id] = journal
        journal.context.shared.writers[self.id] = self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            with self._journal.lock:
                turn = self._running()
                if turn and not self._journal.appender.closed and (error or turn._is_implicit):
                    turn.__exit__(kind, error, trace)
            if self._child and not self._journal.appender.closed:
                spawning.end(self._journal, self._child, failed=error is not None)
        finally:
            self._turns, self._child = {}, None
            self._journal.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, kind, error, trace)

    def close(self) -> None:
        """A turn that you started and did not end shows as interrupted afterwards."""
        self.__exit__(None, None, None)

    def batch(self) -> AbstractContextManager[None]:
        """One write and one sync for all calls in the block; they are durable when it ends."""
        return self._journal.batch()

    def _running(self) -> Turn | None:
        phase, turn_id = self._journal.mark
        return self._turns.get(turn_id) if phase == "running" else None

    def _keep(self, turn: Turn) -> None:
        """With the last one that is on disk, which a batch that fails goes back to."""
        durable = self._turns.get(self._journal.committed_mark.id)
        self._turns = {kept.id: kept for kept in (durable, turn) if kept}

    def turn(
        self,
        prompt: Body | str,
        *,
        model: str = "unknown",
        system_prompt: str | None = None,
        continues: bool = False,
    ) -> Turn:
        """Start a turn. One that was interrupted is closed as such; a paused one is in the way.

        With `continues` it counts as more of the turn before, for work that comes in parts.
        """
        return self._start(drafts.as_body(prompt), model, system_prompt, continues)

    def _start(
        self, body: Body, model: str, system_prompt: str | None = None, continues: bool = False
    ) -> Turn:
        journal, turn_id, prompt_id = self._journal, ids.new_id(), ids.new_id()
        values.label(model, "a model's name", 256)
        if not isinstance(system_prompt, str | None):
            raise InvalidInputError(f"a system prompt is text, not {type(system_prompt).__name__}")
        started = drafts.turn_started(turn_id, prompt_id, model, systemPrompt=system_prompt)
        with journal.lock:
            before = self._ending_what_is_open()
            if continues:
                before.append(journal.fact("continuation", {}))
            turn = Turn(self, journal, Progress(turn_id, ids.now(), prompt_id=prompt_id))
            turn._add(body, *before, started, message_id=prompt_id)
            self._keep(turn)
        return turn

    def _ending_what_is_open(self) -> list[Draft]:
        journal, running = self._journal, self._running()
        if journal.mark.phase == "interrupted" and journal.mark.id:
            closing = drafts.turn_cut_short(journal.mark.id, "interrupted")
            return [closing, *spawning.lost_with_turn(journal)]
        return [running._completed("completed", None)] if running and running._is_implicit else []

    def add_message(self, message: Body | str) -> str:
        """Record a message, and return its id. A bare string is from the user.

        Outside a turn of yours, each user message starts a turn that ends with the next one.
        """
        body = drafts.as_body(message)
        with self._journal.lock:
            turn = self._running()
            if turn and not (turn._is_implicit and text.is_prompt(body)):
                return turn._add(body)
            turn = self._start(body, "unknown")
            turn._is_implicit = True
        return turn.prompt_id

    async def add_message_async(self, message: Body | str) -> str:
        """`add_message` without blocking the event loop on the disk."""
        import asyncio

        return await asyncio.to_thread(self.add_message, message)

    def add_usage(
        self,
        *,
        prompt_tokens: int = 0,
        completion_tokens: int = 0,
        cached_tokens: int = 0,
        cache_write_tokens: int = 0,
        reasoning_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        """As `Turn.add_usage`, for the running turn or else the last one."""
        counts = prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens
        more, journal = spend.of_call(*counts, reasoning_tokens, cost), self._journal
        with journal.lock:
            if turn := self._running():
                turn._spend(more)
                return
            with journal.read() as log:
                has_turns = any(record.turn_id for record, _ in log.backwards(b"turnId"))
            if journal.mark.id or not has_turns:
                raise rules.refusal(journal.mark, "add usage")
            journal.write(journal.fact("usage", more.payload()))

    def resume_turn(self) -> Turn:
        """Go on with the paused or interrupted turn."""
        journal = self._journal
        with journal.lock:
            journal.appender.require_open()
            turn_id = journal.mark.id
            if turn_id is None or journal.mark.phase == "running":
                raise rules.refusal(journal.mark, "resume a turn")
            with journal.read() as log:
                past = reading.turn_records(log, turn_id)
            turn = Turn(self, journal, Progress(turn_id, ids.now()))
            turn._restore(past)
            resolved = next(
                (x.decision_id for x in past if isinstance(x, r.DecisionResolved)), None
            )
            paused_at = (x.checkpoint_id for x in past if isinstance(x, r.TurnPaused))
            origin = next(paused_at, None) if journal.mark.phase == "paused" else None
            after = []
            if origin is None:  # the format resumes from a checkpoint: make one of where it stopped
                checkpoint, written = checkpoints.write_file(journal, turn._progress)
                origin, after, resolved = checkpoint.id, [written], None
            fields = {"fromCheckpointId": origin, "resolvedDecisionId": resolved}
            journal.write(drafts.record("turn_resuming", turn_id, **fields), *after)
            self._keep(turn)
        return turn

    def abandon_turn(self) -> None:
        """Close the paused or interrupted turn as failed."""
        journal = self._journal
        with journal.lock:
            phase, turn_id = journal.mark
            if turn_id is None or phase == "running":
                raise rules.refusal(journal.mark, "abandon a turn")
            abandoned = [drafts.turn_cut_short(turn_id, "abandoned")] if phase == "paused" else None
            journal.write(*abandoned or self._ending_what_is_open())

    def replace_message(
        self, message_id: str, message: Body, *, reason: str = "history-repair"
    ) -> None:
        """The old text stays in the log for audit, but is never shown or found again."""
        body, journal = drafts.as_body(message), self._journal
        if reason not in _REPLACEMENT_REASONS:
            raise InvalidInputError(f"the reason must be one of {', '.join(_REPLACEMENT_REASONS)}")
        with journal.lock, journal.read() as log:
            records = (record for record, _ in log.backwards())
            if not any(isinstance(x, r.Message) and x.message_id == message_id for x in records):
                raise NotFoundError(f"session {self.id} has no message {message_id!r}")
            journal.write(drafts.replacement(message_id, body, reason, journal.spill))
            if turn := self._running():
                turn._replaced(message_id, body)

    def compact(
        self,
        summary: str | Iterable[Body],
        *,
        keep_last: int = 0,
        keep: Iterable[str] = (),
        tokens_before: int = 0,
        tokens_after: int = 0,
    ) -> None:
        """Make the model's context a summary, plus the last messages and those named in `keep`.

        Transcripts and search still have everything.
        """
        listed = [{"role": "system", "content": summary}] if isinstance(summary, str) else summary
        bodies, journal = [drafts.as_body(body) for body in listed], self._journal
        kept = [keep] if isinstance(keep, str) else list(keep)
        spend.of_call(tokens_before, tokens_after)
        with journal.lock:
            if kept or keep_last > 0:
                with journal.read() as log:
                    kept = reading.to_keep(log, kept, keep_last)
            through, tokens = journal.appender.head.seq, (tokens_before, tokens_after)
            journal.write(
                drafts.compaction(bodies, through, kept, journal.spill, "summarize", tokens)
            )

    def summarize(
        self,
        text: str,
        *,
        outcome: Outcome = "succeeded",
        verdict: str | None = None,
        key_decisions: Iterable[KeyDecision | str] = (),
        deliverables: Iterable[Deliverable] = (),
    ) -> Summary:
        """Record the session's one summary. It ends a turn, a lock or a wait for a merge."""
        journal = self._journal
        with journal.lock:
            summary, is_new = summaries.prepare(
                journal, text, outcome, verdict, key_decisions, deliverables
            )
            if is_new:
                record = journal.fact("summary", msgspec.to_builtins(summary))
                turn = self._running()
                ending = (
                    [turn._completed("completed", None)] if turn else self._ending_what_is_open()
                )
                journal.write(*ending, record)
        return summary

    def spawn(
        self,
        description: str,
        *,
        agent: str = "agent",
        actor: Actor | str | None = None,
        workspace: WorkspaceSpec | None = None,
        follows_up: Deliverable | None = None,
        failure_mode: FailureMode = "delegate",
        completion_mode: CompletionMode = "summary_ref",
    ) -> "SessionWriter":
        """As `Turn.spawn`, for a child that belongs to no turn."""
        edge = Edge(
            self.id,
            ids.now(),
            "intervention" if follows_up else "agent_spawn",
            description=description,
            failure_mode=failure_mode,
            completion_mode=completion_mode,
            follows_up=follows_up,
        )
        return self._spawn(edge, agent, actor, workspace, None)

    def _spawn(
        self,
        edge: Edge,
        agent: str,
        actor: Actor | str | None,
        workspace: WorkspaceSpec | None,
        turn_id: str | None,
    ) -> "SessionWriter":
        journal = self._journal
        values.label(edge.description, "a description", 100_000)
        edge = msgspec.structs.replace(edge, spawned_by=journal.state().traits.actor)
        child = births.Child(
            arguments.edge(journal.context, edge),
            None if actor is None else arguments.actor(actor),
            values.label(agent, "an agent's name", 256),
            workspace,
            turn_id,
        )
        born = spawning.spawn(journal, child)
        born.context = journal.context
        return SessionWriter(born, child)
