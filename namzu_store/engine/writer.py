"""A session's one writer: which turn is running, and what that lets it write."""

import sys
from collections.abc import Callable

from namzu_store.dialects import text
from namzu_store.engine import checkpoints, family, frameworks, rewinding
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.running_turn import RunningTurn
from namzu_store.format import drafts, ids, rules
from namzu_store.format import records as r
from namzu_store.format.chain import Draft
from namzu_store.format.spend import Spend
from namzu_store.model import Body
from namzu_store.waiting import is_cancellation


class Writer:
    """`on_close` gets the journal, with its turn ended, and whether the writer's block failed."""

    def __init__(
        self, home: Home, journal: Journal, on_close: Callable[[Journal, bool], None] | None = None
    ) -> None:
        self.home, self.journal, self._on_close = home, journal, on_close
        self._turns: dict[str | None, RunningTurn] = {}
        home.journals.of_writers[journal.id] = journal
        home.writers.add(self)

    def close(self, error: BaseException | None = None) -> None:
        try:
            try:
                self._finish(error)
            except Exception:
                raise
            except BaseException:  # Ctrl-C
                self._finish(error)
                raise
            self.journal.close()
        except BaseException:
            self.journal.close()
            raise

    def __del__(self) -> None:
        """`Store.close` cannot reach a writer that was dropped, to end a turn that we started."""
        try:
            if not sys.is_finalizing() and (turn := self._running()) and turn.is_implicit:
                turn.end(None)
        except Exception:  # the turn then shows as interrupted; at exit `suppress` may be gone
            return

    def _finish(self, error: BaseException | None) -> None:
        with self.journal.lock:
            if self.journal.appender.closed:
                return
            turn = self._running()
            if turn and (error or turn.is_implicit):
                turn.end(error)
        if self._on_close:  # without the lock, as it takes a parent's
            self._on_close(self.journal, error is not None and not is_cancellation(error))
        self._on_close = None

    def _running(self) -> RunningTurn | None:
        phase, turn_id = self.journal.mark
        return self._turns.get(turn_id) if phase == "running" else None

    def _keep(self, turn: RunningTurn) -> None:
        """With those that are active if its start fails, or the whole batch does."""
        marks = self.journal.mark, self.journal.appender.committed.mark
        kept = (turn, *(self._turns.get(mark.id) for mark in marks if mark.id != turn.id))
        self._turns = {one.id: one for one in kept if one}

    def _give_up_lost_turn(self) -> None:
        if (turn := self._running()) and turn.is_lost:
            self.journal.disown_turn()

    def ending_records(self, *, of_any_turn: bool = False) -> list[Draft]:
        """What closes an interrupted turn, or a running one that the caller did not start."""
        journal, running = self.journal, self._running()
        if journal.mark.phase == "interrupted" and journal.mark.id:
            dead = family.dead_children(self.home, journal)
            closing = drafts.turn_cut_short(journal.mark.id, "interrupted")
            return [closing, *(family.edge_ended(journal, key, failed=True) for key in dead)]
        return [running.completion()] if running and (of_any_turn or running.is_implicit) else []

    def new_turn(self) -> RunningTurn:
        """For `start` or `resume`. Nothing is written yet."""
        return RunningTurn(self.journal, ids.new_id())

    def start(
        self,
        turn: RunningTurn,
        prompt: Body,
        model: str = "unknown",
        system_prompt: str | None = None,
        continues: bool = False,
    ) -> str:
        journal, prompt_id = self.journal, ids.new_id()
        started = drafts.turn_started(turn.id, prompt_id, model, systemPrompt=system_prompt)
        turn.progress.prompt_id = prompt_id
        with journal.lock:
            self._give_up_lost_turn()
            before = self.ending_records()
            if continues:
                before.append(journal.fact("continuation", {}))
            self._keep(turn)
            return turn.add(prompt, *before, started, message_id=prompt_id)

    def _require_no_turn(self, action: str) -> None:
        """But for one that `ending_records` closes."""
        self.journal.appender.require_open()
        self._give_up_lost_turn()
        mark, running = self.journal.mark, self._running()
        if mark.phase in ("running", "paused") and not (running and running.is_implicit):
            raise rules.refusal(mark, action)

    def rewind(self, message_id: str) -> None:
        with self.journal.lock:
            frameworks.require_none(self.journal, "rewind")
            self._require_no_turn("rewind")
            if records := rewinding.before(self.journal, message_id):
                self.journal.write(*self.ending_records(), *records)

    def regenerate(
        self, turn: RunningTurn, message_id: str, model: str, system_prompt: str | None
    ) -> None:
        """A turn must begin with a message, so this one repeats the last that is kept."""
        with self.journal.lock:
            frameworks.require_none(self.journal, "regenerate")
            self._require_no_turn("regenerate")
            records, last_id, last = rewinding.to_answer_again(self.journal, message_id)
            started = drafts.turn_started(turn.id, last_id, model, systemPrompt=system_prompt)
            turn.progress.prompt_id, ending = last_id, self.ending_records()
            self._keep(turn)
            turn.add(last, *ending, *records, started, message_id=last_id)

    def _waiting_turn(self, action: str) -> str:
        """The id of the paused or interrupted turn."""
        self._give_up_lost_turn()
        mark = self.journal.mark
        if mark.id is None or mark.phase == "running":
            raise rules.refusal(mark, action)
        return mark.id

    def resume(self, turn: RunningTurn) -> None:
        with self.journal.lock:
            self.journal.appender.require_open()
            turn.id = self._waiting_turn("resume a turn")
            self._keep(turn)
            turn.resume()

    def abandon(self) -> None:
        with self.journal.lock:
            turn_id = self._waiting_turn("abandon a turn")
            if self.journal.mark.phase == "paused":
                self.journal.write(drafts.turn_cut_short(turn_id, "abandoned"))
            else:
                self.journal.write(*self.ending_records())

    def add_message(self, body: Body) -> str:
        with self.journal.lock:
            turn = self._running()
            if turn and not (turn.is_implicit and text.is_prompt(body)):
                return turn.add(body)
            return self.start(RunningTurn(self.journal, ids.new_id(), is_implicit=True), body)

    def add_usage(self, more: Spend, note: r.UsageNote) -> None:
        journal = self.journal
        with journal.lock:
            if turn := self._running():
                turn.spend(more, note)
                return
            with journal.read() as log:
                has_turns = any(record.turn_id for record, _ in log.backwards(b"turnId"))
            if journal.mark.id or not has_turns:
                raise rules.refusal(journal.mark, "add usage")
            journal.write(journal.fact("usage", more.payload(note)))

    def replace_message(self, message_id: str, body: Body, reason: str) -> None:
        journal = self.journal
        with journal.lock:
            frameworks.require_none(journal, "replace a message")
            records = rewinding.with_copies_replaced(journal, message_id, body)
            records.append(drafts.replacement(message_id, body, reason, journal.spill))
            if turn := self._running():
                turn.replace(message_id, body, *records)
            else:
                journal.write(*records)

    def compact(
        self, summary: list[Body], keep: list[str], keep_last: int, tokens: tuple[int, int]
    ) -> None:
        journal = self.journal
        with journal.lock:
            frameworks.require_none(journal, "compact")
            journal.write(*rewinding.compaction(journal, summary, keep, keep_last, tokens))

    def prune_checkpoints(self, keep: int) -> list[str]:
        journal = self.journal
        with journal.lock:
            known = list(journal.digest().checkpoints)
            keep = max(keep, journal.mark.phase == "paused")
            return checkpoints.prune(journal, known[: max(0, len(known) - keep)])
