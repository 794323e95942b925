"""Writes the records of one turn, and keeps what its next records depend on."""

import time
from typing import Any

from namzu_store.dialects import bodies, text
from namzu_store.engine import checkpoints, reading
from namzu_store.engine.blocks import Block
from namzu_store.engine.checkpoints import TurnProgress
from namzu_store.engine.journal import Journal
from namzu_store.errors import InvalidInputError
from namzu_store.format import drafts, ids, rules, spend
from namzu_store.format import records as r
from namzu_store.format.chain import Draft
from namzu_store.model import Body, Checkpoint, Decision
from namzu_store.waiting import is_cancellation


class RunningTurn:
    """What it keeps is read from the log again after any call that did not end well."""

    def __init__(self, journal: Journal, turn_id: str, *, is_implicit: bool = False) -> None:
        self.id, self._journal = turn_id, journal
        self.is_implicit = is_implicit  # started by add_message, so ended by the next prompt
        self.progress = TurnProgress(turn_id, ids.now())
        self.block: Block | None = None
        self.reached_its_caller = True
        self._began = time.monotonic()
        self._answer: tuple[str | None, str] = (None, "")
        self._calls: dict[str, str | None] = {}
        self._in_step: int | None = journal.setbacks

    @property
    def is_running(self) -> bool:
        return self._journal.mark == ("running", self.id)

    @property
    def is_lost(self) -> bool:
        """Whether Ctrl-C has left nobody to end it."""
        return not self.reached_its_caller or (self.block is not None and self.block.is_over)

    def _begin_change(self) -> None:
        self._catch_up()
        self._in_step = None

    def _catch_up(self) -> None:
        journal = self._journal
        if self._in_step != journal.setbacks and self.is_running and not journal.appender.closed:
            self._restore()

    def _restore(self) -> list[r.Record]:
        """Pick up what the log has of this turn, and return those records, newest first."""
        self._in_step = None
        with self._journal.read() as log:
            newest_first = reading.turn_records(log, self.id)
        self.progress, self._answer, self._calls = TurnProgress(self.id, ids.now()), (None, ""), {}
        for record in reversed(newest_first):
            self._take(record)
        self._in_step = self._journal.setbacks
        return newest_first

    def resume(self) -> None:
        journal, past = self._journal, self._restore()
        resolved = next((x.decision_id for x in past if isinstance(x, r.DecisionResolved)), None)
        paused_at = (x.checkpoint_id for x in past if isinstance(x, r.TurnPaused))
        origin = next(paused_at, None) if journal.mark.phase == "paused" else None
        after = []
        if origin is None:  # the format resumes from a checkpoint: make one of where it stopped
            checkpoint, written = checkpoints.write_file(journal, self.progress)
            origin, after, resolved = checkpoint.id, [written], None
        fields = {"fromCheckpointId": origin, "resolvedDecisionId": resolved}
        journal.write(drafts.record("turn_resuming", self.id, **fields), *after)

    def _take(self, record: r.Record) -> None:
        if isinstance(record, r.TurnStarted):
            self.progress.started_at = record.ts
            self.progress.prompt_id = record.user_message_id or ""
        elif isinstance(record, r.UsageUpdated):
            self.progress.spent = spend.recorded(record.usage, record.cost)
        elif isinstance(record, r.ToolExecuting):
            self._calls[record.tool_use_id] = record.tool_name
        elif isinstance(record, r.MessageReplaced):
            self._take_replacement(record.target_message_id, record.content or {})
        elif isinstance(record, r.Message) and (record.content or {}).get("role") == "assistant":
            self._take_answer(record.message_id, record.content or {})

    def _take_answer(self, message_id: str, body: Body) -> None:
        content = body.get("content")
        self.progress.iteration += 1
        self._answer = message_id, content if type(content) is str else text.spoken(body)[1]
        if len(body) > 2 or type(content) is not str:
            self._calls.update((call.id, call.name) for call in text.tool_calls(body))

    def _take_replacement(self, message_id: str, body: Body) -> None:
        """The turn's result must not repeat what was removed."""
        if self._answer[0] == message_id:
            self._answer = message_id, text.spoken(body)[1]

    def add(self, body: Body, *before: Draft, message_id: str | None = None) -> str:
        journal, message_id = self._journal, message_id or ids.new_id()
        kind = "prompt" if before and body["role"] == "user" else None
        with journal.lock:
            self._begin_change()
            journal.write(*before, drafts.message(self.id, message_id, body, journal.spill, kind))
            if body["role"] == "assistant":
                self._take_answer(message_id, body)
            self._in_step = journal.setbacks
        return message_id

    def replace(self, message_id: str, body: Body, *records: Draft) -> None:
        self._begin_change()
        self._journal.write(*records)
        self._take_replacement(message_id, body)
        self._in_step = self._journal.setbacks

    def tool_call(self, name: str, given: Any, call_id: str) -> None:
        journal = self._journal
        with journal.lock:
            self._begin_change()
            records = [drafts.tool_executing(self.id, call_id, name, given, journal.spill)]
            if call_id not in self._calls:
                call = bodies.tool_call(call_id, name, {} if given is None else given)
                body = {"role": "assistant", "content": None, "toolCalls": [call]}
                records.insert(0, drafts.message(self.id, ids.new_id(), body, journal.spill))
            journal.write(*records)
            self._calls[call_id] = name
            self._in_step = journal.setbacks

    def tool_result(self, body: Body, duration_ms: float | None) -> str:
        call_id, is_error = body["toolCallId"], "isError" in body
        with self._journal.lock:
            self._catch_up()
            if call_id not in self._calls:
                raise InvalidInputError(f"this turn has made no tool call {call_id!r}")
            name, result = self._calls[call_id] or "unknown", body["content"]
            done = drafts.tool_completed(self.id, call_id, name, result, is_error, duration_ms)
            return self.add(body, done)

    def spend(self, more: spend.Spend, note: r.UsageNote) -> None:
        with self._journal.lock:
            self._begin_change()
            total = self.progress.spent.plus(more)
            self._journal.write(drafts.usage(self.id, total, note))
            self.progress.spent = total
            self._in_step = self._journal.setbacks

    def _elapsed_ms(self) -> int:
        return int((time.monotonic() - self._began) * 1000)

    def _checkpoint(self, state: Any) -> tuple[Checkpoint, Draft]:
        self._journal.appender.require_open()
        rules.after(self._journal.mark, "checkpoint_written", self.id)
        self._catch_up()
        self.progress.elapsed_ms = self._elapsed_ms()
        return checkpoints.write_file(self._journal, self.progress, state)

    def checkpoint(self, state: Any) -> Checkpoint:
        with self._journal.lock:
            checkpoint, record = self._checkpoint(state)
            self._journal.write(record)
        return checkpoint

    def pause(
        self, reason: str, asked: dict[str, Any] | None, due: str | None, state: Any
    ) -> Decision | None:
        with self._journal.lock:
            checkpoint, written = self._checkpoint(state)
            here = {"checkpointId": checkpoint.id}
            paused = drafts.record("turn_paused", self.id, reason=reason, **here)
            if asked is None:
                self._journal.write(written, paused)
                return None
            decision_id, asked = ids.new_id(), asked | here
            fields = {"decisionId": decision_id, "request": asked, "deadlineAt": due}
            requested = drafts.record("decision_requested", self.id, **fields, **here)
            requested.ts = ids.now()
            self._journal.write(written, requested, paused)
        return Decision(decision_id, self._journal.id, self.id, asked, requested.ts, due)

    def _settlement(self, status: str) -> dict[str, object]:
        self._catch_up()
        progress = self.progress
        return drafts.settlement(status, progress.spent, progress.iteration, self._elapsed_ms())

    def completion(self, status: str = "completed", result: str | None = None) -> Draft:
        settled = self._settlement(status)
        answer_id, answer = self._answer
        settled |= {"resultMessageId": answer_id} if answer_id else {}
        said = answer if result is None else result
        return drafts.turn_completed(self.id, said, settled, self._journal.spill)

    def complete(self, status: str = "completed", result: str | None = None) -> None:
        with self._journal.lock:
            self._journal.write(self.completion(status, result))

    def fail(self, error: BaseException | str) -> None:
        said = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
        with self._journal.lock:
            settled = self._settlement("failed")
            self._journal.write(drafts.turn_failed(self.id, "error", said, settled))

    def end(self, error: BaseException | None) -> None:
        """As its `with` block ends."""
        with self._journal.lock:
            if not self.is_running:
                return
            if error is None:
                self.complete()
                return
            try:
                self.complete("cancelled", "") if is_cancellation(error) else self.fail(error)
            except Exception as unrecorded:
                error.add_note(f"The turn's end could not be recorded: {unrecorded}")
