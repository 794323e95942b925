"""One turn of a session: a prompt and all the work that answers it."""

import time
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from namzu_store.errors import InvalidInputError
from namzu_store.format import drafts, ids, rules, spend, text, values
from namzu_store.format import records as r
from namzu_store.format.chain import Draft
from namzu_store.model import (
    Actor,
    Body,
    Checkpoint,
    CompletionMode,
    Decision,
    Deliverable,
    Edge,
    FailureMode,
    WorkspaceSpec,
)
from namzu_store.sessions import checkpoints
from namzu_store.sessions.checkpoints import Progress
from namzu_store.sessions.journal import Journal

if TYPE_CHECKING:
    from namzu_store.sessions.writer import SessionWriter

_REQUEST_TYPES = ("plan_approval", "tool_review", "iteration_checkpoint", "user_question")


class Turn:
    """A `with` block that ends completes the turn; an exception fails it and is raised again."""

    def __init__(self, session: "SessionWriter", journal: Journal, progress: Progress) -> None:
        self.id = progress.turn_id
        self._session, self._journal, self._progress = session, journal, progress
        self._is_implicit = False  # started by add_message, so ended by the next prompt
        self._began = time.monotonic()
        self._answer: tuple[str | None, str] = (None, "")
        self._calls: dict[str, str | None] = {}

    @property
    def prompt_id(self) -> str:
        """The id of the turn's first message."""
        return self._progress.prompt_id

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._journal.lock:
            if self._journal.mark != ("running", self.id):
                return
            if error is None:
                self.complete()
                return
            try:
                self.fail(error)
            except Exception as unrecorded:
                error.add_note(f"The turn could not be marked as failed: {unrecorded}")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, kind, error, trace)

    def add_message(self, message: Body | str) -> str:
        """Record a message, and return its id. A bare string is from the user."""
        return self._add(drafts.as_body(message))

    def _add(self, body: Body, *before: Draft, message_id: str | None = None) -> str:
        journal, message_id = self._journal, message_id or ids.new_id()
        kind = "prompt" if before and body["role"] == "user" else None
        with journal.lock:
            journal.write(*before, drafts.message(self.id, message_id, body, journal.spill, kind))
            if body["role"] == "assistant":
                self._took_answer(message_id, body)
        return message_id

    def _took_answer(self, message_id: str, body: Body) -> None:
        content = body.get("content")
        self._progress.iteration += 1
        self._answer = message_id, content if type(content) is str else text.spoken(body)[1]
        if len(body) > 2 or type(content) is not str:
            self._calls.update((call.id, call.name) for call in text.tool_calls(body))

    async def add_message_async(self, message: Body | str) -> str:
        """`add_message` without blocking the event loop on the disk."""
        import asyncio

        return await asyncio.to_thread(self.add_message, message)

    def tool_call(self, name: str, input: Any = None, *, call_id: str | None = None) -> str:
        """Record that a tool starts, and return the call's id.

        Unless an assistant message of this turn asked for the call, one that does is added.
        """
        values.label(name, "a tool's name", 256)
        values.check(input, "input")
        call_id = values.label(call_id or f"call_{ids.new_id()[-12:]}", "a call's id", 1024)
        journal = self._journal
        with journal.lock:
            records = [drafts.tool_executing(self.id, call_id, name, input, journal.spill)]
            if call_id not in self._calls:
                call = drafts.tool_call(call_id, name, {} if input is None else input)
                body = {"role": "assistant", "content": None, "toolCalls": [call]}
                records.insert(0, drafts.message(self.id, ids.new_id(), body, journal.spill))
            journal.write(*records)
            self._calls[call_id] = name
        return call_id

    def tool_result(
        self, call_id: str, result: Any, *, is_error: bool = False, duration_ms: float | None = None
    ) -> str:
        """Record what a call gave, and return the id of the tool message."""
        body = drafts.as_body({"role": "tool", "content": result, "toolCallId": call_id})
        if is_error:
            body["isError"] = True
        if duration_ms is not None and not 0 <= duration_ms < 1e15:
            raise InvalidInputError(f"duration_ms cannot be {duration_ms!r}")
        with self._journal.lock:
            if call_id not in self._calls:
                raise InvalidInputError(f"this turn has made no tool call {call_id!r}")
            name = self._calls[call_id] or "unknown"
            done = drafts.tool_completed(
                self.id, call_id, name, result, bool(is_error), duration_ms
            )
            return self._add(body, done)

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
        """Add one model call. Prompt tokens include cached ones; no cost means unknown."""
        self._spend(
            spend.of_call(
                prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens,
                reasoning_tokens, cost,
            )
        )  # fmt: skip

    def _spend(self, more: spend.Spend) -> None:
        with self._journal.lock:
            total = self._progress.spent.plus(more)
            self._journal.write(drafts.record("token_usage_updated", self.id, **total.payload()))
            self._progress.spent = total

    def _elapsed_ms(self) -> int:
        return int((time.monotonic() - self._began) * 1000)

    def _checkpoint(self, state: Any) -> tuple[Checkpoint, Draft]:
        self._journal.appender.require_open()
        rules.after(self._journal.mark, "checkpoint_written", self.id)
        self._progress.elapsed_ms = self._elapsed_ms()
        return checkpoints.write_file(self._journal, self._progress, state)

    def checkpoint(self, state: Any = None) -> Checkpoint:
        """Mark a point to replay or fork from, with any JSON state of your own."""
        with self._journal.lock:
            checkpoint, record = self._checkpoint(state)
            self._journal.write(record)
        return checkpoint

    def pause(
        self,
        reason: str,
        *,
        request: dict[str, Any] | None = None,
        deadline: datetime | None = None,
        state: Any = None,
    ) -> Decision | None:
        """Checkpoint and pause. With a `request`, return the decision that the turn waits on."""
        values.label(reason, "a reason")
        values.check(request, "request")
        asked = None if request is None else {"type": "user_question", **request}
        if asked and (asked["type"] not in _REQUEST_TYPES or len(values.dumps(asked)) > 1 << 20):
            kinds = ", ".join(_REQUEST_TYPES)
            raise InvalidInputError(f"a request is 1 MiB at most, and its type one of {kinds}")
        decision_id, due = ids.new_id(), ids.timestamp(deadline) if deadline else None
        with self._journal.lock:
            checkpoint, written = self._checkpoint(state)
            here = {"checkpointId": checkpoint.id}
            records = [written, drafts.record("turn_paused", self.id, reason=reason, **here)]
            if asked is None:
                self._journal.write(*records)
                return None
            asked |= here
            fields = {"decisionId": decision_id, "request": asked, "deadlineAt": due}
            requested = drafts.record("decision_requested", self.id, **fields, **here)
            requested.ts = ids.now()
            self._journal.write(written, requested, records[1])
        return Decision(decision_id, self._journal.id, self.id, asked, requested.ts, due)

    def _settlement(self, status: str) -> dict[str, object]:
        progress = self._progress
        return drafts.settlement(status, progress.spent, progress.iteration, self._elapsed_ms())

    def _completed(self, status: str, result: str | None) -> Draft:
        answer_id, answer = self._answer
        settled = self._settlement(status) | ({"resultMessageId": answer_id} if answer_id else {})
        said = answer if result is None else result
        return drafts.turn_completed(self.id, said, settled, self._journal.spill)

    def complete(self, result: str | None = None) -> None:
        """End the turn. Its result is the last answer, unless you give another."""
        if not isinstance(result, str | None):
            raise InvalidInputError(f"a turn's result is text, not {type(result).__name__}")
        with self._journal.lock:
            self._journal.write(self._completed("completed", result))

    def cancel(self) -> None:
        with self._journal.lock:
            self._journal.write(self._completed("cancelled", ""))

    def fail(self, error: BaseException | str) -> None:
        said = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
        self._journal.write(drafts.turn_failed(self.id, "error", said, self._settlement("failed")))

    def spawn(
        self,
        description: str,
        *,
        agent: str = "agent",
        actor: Actor | str | None = None,
        tool_call_id: str | None = None,
        workspace: WorkspaceSpec | None = None,
        follows_up: Deliverable | None = None,
        failure_mode: FailureMode = "delegate",
        completion_mode: CompletionMode = "summary_ref",
    ) -> "SessionWriter":
        """Start a child session and return its writer. `follows_up` makes it an intervention."""
        edge = Edge(
            self._journal.id,
            ids.now(),
            "intervention" if follows_up else "agent_spawn",
            description=description,
            tool_call_id=tool_call_id or f"spawn_{ids.new_id()[-12:]}",
            failure_mode=failure_mode,
            completion_mode=completion_mode,
            follows_up=follows_up,
        )
        return self._session._spawn(edge, agent, actor, workspace, self.id)

    def _restore(self, newest_first: list[r.Record]) -> None:
        """Pick up what an earlier writer did in this turn."""
        for record in reversed(newest_first):
            if isinstance(record, r.TurnStarted):
                self._progress.started_at = record.ts
                self._progress.prompt_id = record.user_message_id or ""
            elif isinstance(record, r.UsageUpdated):
                self._progress.spent = spend.recorded(record.usage, record.cost)
            elif isinstance(record, r.ToolExecuting):
                self._calls[record.tool_use_id] = record.tool_name
            elif isinstance(record, r.MessageReplaced):
                self._replaced(record.target_message_id, record.content or {})
            elif (
                isinstance(record, r.Message) and (record.content or {}).get("role") == "assistant"
            ):
                self._took_answer(record.message_id, record.content or {})

    def _replaced(self, message_id: str, body: Body) -> None:
        """The turn's result must not repeat what was removed."""
        if self._answer[0] == message_id:
            self._answer = message_id, text.spoken(body)[1]
