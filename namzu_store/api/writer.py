"""The one writer of a session."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Self

import msgspec

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.errors import InvalidInputError, NotFoundError
from namzu_store.format import drafts, ids, rules, spend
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
from namzu_store.api import arguments
from namzu_store.operations import create
from namzu_store.engine import reading
from namzu_store.operations import spawn
from namzu_store.operations import summarize
from namzu_store.sessions.details import SessionDetails
from namzu_store.engine.journal import Journal
from namzu_store.engine.running_turn import RunningTurn
from namzu_store.api.turn import Turn

_REPLACEMENT_REASONS = (
    "history-repair", "guardrail_blocked", "guardrail_rewritten", "review", "pin-slot",
    "outstanding_work", "structured_output",
)  # fmt: skip


class SessionWriter(SessionDetails):
    """Holds a session until it is closed. Threads may share it.

    Each call is on disk when it returns, and one that is refused has written nothing.
    """

    def __init__(self, journal: Journal, *, is_spawned: bool = False) -> None:
        super().__init__(journal)
        self._is_spawned = is_spawned
        self._inherits_turn = journal.mark.id is not None
        self._turns: dict[str | None, RunningTurn] = {}
        journal.context.shared.journals[self.id] = journal
        journal.context.shared.writers[self.id] = self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            try:
                self._finish(error)
            except Exception:
                raise
            except BaseException:  # Ctrl-C
                self._finish(error)
                raise
            self._journal.close()
        except BaseException:
            self._journal.close()
            raise

    def _finish(self, error: BaseException | None) -> None:
        journal = self._journal
        with journal.lock:
            if journal.appender.closed:
                return
            turn = self._running()
            if turn and (error or turn.is_implicit):
                turn.end(error)
        # A child that paused, or whose writer died, ends with the writer that ends that turn.
        took_over = self._inherits_turn and journal.mark.id is None
        if self._is_spawned or (took_over and spawn.is_at_work(journal)):
            spawn.end(journal, failed=error is not None)
        self._is_spawned = self._inherits_turn = False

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

    def _running(self) -> RunningTurn | None:
        phase, turn_id = self._journal.mark
        return self._turns.get(turn_id) if phase == "running" else None

    def _keep(self, turn: RunningTurn) -> None:
        """With those that are active if its start fails, or the whole batch does."""
        marks = self._journal.mark, self._journal.appender.committed.mark
        kept = (turn, *(self._turns.get(mark.id) for mark in marks if mark.id != turn.id))
        self._turns = {one.id: one for one in kept if one}

    def _give_up_lost_turn(self) -> None:
        if (turn := self._running()) and turn.is_lost:
            self._journal.disown_turn()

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
        turn = RunningTurn(self._journal, ids.new_id())
        try:
            self._start(turn, drafts.as_body(prompt), model, system_prompt, continues)
            return Turn(self, turn)
        except BaseException:
            turn.reached_its_caller = False
            raise

    def _start(
        self,
        turn: RunningTurn,
        body: Body,
        model: str,
        system_prompt: str | None = None,
        continues: bool = False,
    ) -> str:
        journal, prompt_id = self._journal, ids.new_id()
        values.label(model, "a model's name", 256)
        if not isinstance(system_prompt, str | None):
            raise InvalidInputError(f"a system prompt is text, not {type(system_prompt).__name__}")
        started = drafts.turn_started(turn.id, prompt_id, model, systemPrompt=system_prompt)
        turn.progress.prompt_id = prompt_id
        with journal.lock:
            self._give_up_lost_turn()
            before = self._ending_what_is_open()
            if continues:
                before.append(journal.fact("continuation", {}))
            self._keep(turn)
            return turn.add(body, *before, started, message_id=prompt_id)

    def _ending_what_is_open(self) -> list[Draft]:
        journal, running = self._journal, self._running()
        if journal.mark.phase == "interrupted" and journal.mark.id:
            closing = drafts.turn_cut_short(journal.mark.id, "interrupted")
            return [closing, *spawn.lost_with_turn(journal)]
        return [running.completion()] if running and running.is_implicit else []

    def add_message(self, message: Body | str) -> str:
        """Record a message, and return its id. A bare string is from the user.

        Outside a turn of yours, each user message starts a turn that ends with the next one.
        """
        body = drafts.as_body(message)
        with self._journal.lock:
            turn = self._running()
            if turn and not (turn.is_implicit and text.is_prompt(body)):
                return turn.add(body)
            turn = RunningTurn(self._journal, ids.new_id(), is_implicit=True)
            return self._start(turn, body, "unknown")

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
                turn.spend(more)
                return
            with journal.read() as log:
                has_turns = any(record.turn_id for record, _ in log.backwards(b"turnId"))
            if journal.mark.id or not has_turns:
                raise rules.refusal(journal.mark, "add usage")
            journal.write(journal.fact("usage", more.payload()))

    def resume_turn(self) -> Turn:
        """Go on with the paused or interrupted turn."""
        journal, turn = self._journal, None
        try:
            with journal.lock:
                journal.appender.require_open()
                self._give_up_lost_turn()
                if journal.mark.id is None or journal.mark.phase == "running":
                    raise rules.refusal(journal.mark, "resume a turn")
                turn = RunningTurn(journal, journal.mark.id)
                self._keep(turn)
                turn.resume()
            return Turn(self, turn)
        except BaseException:
            if turn:
                turn.reached_its_caller = False
            raise

    def abandon_turn(self) -> None:
        """Close the paused or interrupted turn as failed."""
        journal = self._journal
        with journal.lock:
            self._give_up_lost_turn()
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
        with journal.lock:
            with journal.read() as log:
                messages = (x for x, _ in log.backwards() if isinstance(x, r.Message))
                if not any(message.message_id == message_id for message in messages):
                    raise NotFoundError(f"session {self.id} has no message {message_id!r}")
            replacement = drafts.replacement(message_id, body, reason, journal.spill)
            if turn := self._running():
                turn.replace(message_id, body, replacement)
            else:
                journal.write(replacement)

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
                    kept = reading.to_keep(log, kept, max(keep_last, 0))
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
            summary, is_new = summarize.prepare(
                journal, text, outcome, verdict, key_decisions, deliverables
            )
            if is_new:
                record = journal.fact("summary", msgspec.to_builtins(summary))
                turn = self._running()
                ending = [turn.completion()] if turn else self._ending_what_is_open()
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
        child = create.Child(
            arguments.edge(journal.context, edge),
            None if actor is None else arguments.actor(actor),
            values.label(agent, "an agent's name", 256),
            workspace,
            turn_id,
        )
        try:
            return SessionWriter(spawn.spawn(journal, child), is_spawned=True)
        except BaseException:
            spawn.give_up(journal, child.id)
            raise
