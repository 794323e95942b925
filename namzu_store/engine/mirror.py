"""Writes the readable copy of a framework's conversation, a part of a turn at a time.

No turn is left running between writes. What has no prompt is more of the turn before it.
"""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.engine import checkpoints, reading, rewinding
from namzu_store.engine.checkpoints import TurnProgress
from namzu_store.engine.journal import Journal
from namzu_store.format import drafts, fold, ids, spend
from namzu_store.format import records as r
from namzu_store.format.chain import Draft
from namzu_store.model import Actor, Body

Call = tuple[spend.Spend, r.UsageNote]
Origin = Literal["own", "inherited", "repeat"]


class Copy(NamedTuple):
    """A checked `ReadableMessage`."""

    id: str
    body: Body
    is_prompt: bool
    model: str | None = None
    calls: Sequence[Call] = ()
    origin: Origin = "own"


class Mirror:
    """Collects records until `finish`. Use it inside a batch, and take messages out first."""

    def __init__(self, journal: Journal, framework: str) -> None:
        self._journal, self._framework = journal, framework
        self._is_new, self._began_at = not journal.appender.is_published, journal.appender.head.seq
        self._records: list[Draft] = []
        self._turn: TurnProgress | None = None
        self._origin: Origin = "own"
        self._is_named = self._has_begun = self._awaits_prompt = False
        self._last: tuple[str, Body] | None = None
        self._pause: tuple[TurnProgress, str | None, list[str]] | None = None
        self._metadata: dict[str, Any] | None = None
        mark = journal.mark
        self._paused = mark.id if mark.phase == "paused" else None
        if mark.phase == "interrupted" and mark.id:
            self._records.append(drafts.turn_cut_short(mark.id, "interrupted"))

    def _flush(self) -> None:
        records, self._records = self._records, []
        if records:
            self._journal.write(*records)

    def finish(self, states: Sequence[object]) -> None:
        """The state comes last, so that a write which a crash cut short has none."""
        journal = self._journal
        self._end()
        for state in states:
            after = journal.appender.head.seq + len(self._records) - self._began_at
            self.note(drafts.data(journal.tenant_id, self._framework, state, journal.spill, after))
        self._flush()

    def note(self, record: Draft) -> None:
        self._records.append(record)

    def rename(self, title: str, derived: bool) -> None:
        if derived:
            state = None if self._is_new else self._journal.state()
            if self._is_named or (state and state.set_title and not state.title_is_derived):
                return
        self._is_named = bool(title) and not derived
        self.note(drafts.titled(title, "derived" if derived else "named"))

    def add_metadata(self, fields: dict[str, Any]) -> None:
        if self._metadata is None:
            self._metadata = {} if self._is_new else values.loads(self._journal.state().metadata)
        self._metadata = self._metadata | fields
        self.note(self._journal.fact("metadata", {"value": self._metadata}))

    def _end(self, status: str = "completed", error: str = "") -> None:
        if turn := self._turn:
            settled = drafts.settlement(status, turn.spent, turn.iteration)
            self._records.append(
                drafts.turn_failed(turn.turn_id, "error", error, settled)
                if status == "failed"
                else drafts.turn_completed(turn.turn_id, "", settled, self._journal.spill)
            )
            self._turn = None

    def _begin(self, message_id: str, model: str | None) -> TurnProgress:
        turn = self._turn = TurnProgress(ids.new_id(), ids.now())
        self._has_begun = True
        self._records.append(drafts.turn_started(turn.turn_id, message_id, model or "unknown"))
        return turn

    def _paused_turn(self, turn_id: str) -> tuple[TurnProgress, str | None, list[str]]:
        """With the checkpoint that it is paused at, and the decisions that it waits on."""
        if self._pause:
            return self._pause
        with self._journal.read() as log:
            past = reading.turn_records(log, turn_id)
        turn, point, waiting = TurnProgress(turn_id, past[-1].ts), None, []
        for record in reversed(past):
            if isinstance(record, r.UsageUpdated):
                turn.spent = spend.recorded(record.usage, record.cost)
            elif isinstance(record, r.TurnPaused):
                point = record.checkpoint_id
            elif isinstance(record, r.DecisionRequested):
                waiting.append(record.decision_id)
            elif isinstance(record, r.DecisionResolved | r.DecisionExpired):
                waiting = [key for key in waiting if key != record.decision_id]
        return turn, point, waiting

    def _give_up_waiting(self, status: str = "cancelled", error: str = "") -> None:
        if self._paused:
            self._turn, self._paused = self._paused_turn(self._paused)[0], None
            self._end(status, error)

    def resume(self) -> None:
        if not self._paused:
            return
        turn, point, waiting = self._paused_turn(self._paused)
        who = drafts.actor(Actor(self._framework, "agent"), self._journal.tenant_id)
        verdict = {"decision": {"action": "continue"}, "resolvedBy": who}
        self._records += [
            drafts.record("decision_resolved", turn.turn_id, decisionId=key, **verdict)
            for key in waiting
        ]
        self._records.append(drafts.record("turn_resuming", turn.turn_id, fromCheckpointId=point))
        self._turn, self._paused, self._origin = turn, None, "own"

    def add(self, message: Copy) -> None:
        """A part of a turn has messages of one origin."""
        journal, body, origin = self._journal, message.body, message.origin
        starts_turn = message.is_prompt and origin != "repeat"
        if starts_turn or origin == "inherited":
            self._give_up_waiting()
        self.resume()
        if (starts_turn and not self._awaits_prompt) or origin != self._origin:
            self._end()
        self._awaits_prompt = body["role"] == "system" and (starts_turn or self._awaits_prompt)
        if (turn := self._turn) is None:
            if origin == "inherited":
                self.note(journal.fact("inherited", {}))
            if not starts_turn:
                how = {"repeats": True} if origin == "repeat" else {"inherited": origin != "own"}
                self.note(journal.fact("continuation", how))
            turn, self._origin = self._begin(message.id, message.model), origin
        kind = ("prompt" if message.is_prompt else "context") if text.is_prompt(body) else None
        self.note(drafts.message(turn.turn_id, message.id, body, journal.spill, kind))
        turn.iteration += body["role"] == "assistant"
        self._last = message.id, body
        for call in message.calls if origin == "own" else ():
            self.spend(call)

    def spend(self, call: Call) -> None:
        more, note = call
        if self._turn is None and not self._has_turns():
            self._reopen("A model was called.")
        if turn := self._turn:
            turn.spent = turn.spent.plus(more)
            self.note(drafts.usage(turn.turn_id, turn.spent, note))
        else:
            self.note(self._journal.fact("usage", more.payload(note)))

    def _has_turns(self) -> bool:
        if self._has_begun or self._is_new:
            return self._has_begun
        with self._journal.read() as log:
            return any(record.turn_id for record, _ in log.backwards(b"turnId"))

    def _reopen(self, otherwise: str) -> TurnProgress:
        """A turn must begin with a message, so this one repeats the last of the context."""
        if self._turn:
            return self._turn
        if self._last is None and not self._is_new:
            self._flush()
            with self._journal.read() as log:
                self._last = rewinding.last_message(log)
        if self._last:
            self.note(self._journal.fact("continuation", {"repeats": True}))
        self._origin = "repeat" if self._last else "own"
        message_id, body = self._last or (ids.new_id(), {"role": "system", "content": otherwise})
        turn, self._last = self._begin(message_id, None), (message_id, body)
        self.note(drafts.message(turn.turn_id, message_id, body, self._journal.spill))
        return turn

    def complete(self) -> None:
        self.resume()
        self._reopen("The run ended without a message.")
        self._end()

    def fail(self, error: str | None) -> None:
        """With None, the turn was cancelled."""
        status = "cancelled" if error is None else "failed"
        if self._paused:
            self._give_up_waiting(status, error or "")
        else:
            self._reopen("The run ended before its first message.")
            self._end(status, error or "")

    def wait(self, reason: str, request: dict[str, Any]) -> None:
        pausing = []
        if self._paused:
            turn, point, waiting = self._paused_turn(self._paused)
        else:
            turn = self._reopen("The run was paused before its first message.")
            self._flush()
            checkpoint, written = checkpoints.write_file(self._journal, turn)
            point, waiting = checkpoint.id, []
            self.note(written)
            pausing = [
                drafts.record("turn_paused", turn.turn_id, reason=reason, checkpointId=point)
            ]
        turn_id, decision_id, here = turn.turn_id, ids.new_id(), {"checkpointId": point}
        asked = {"decisionId": decision_id, "request": request | here}
        self._records += [drafts.record("decision_requested", turn_id, **asked, **here), *pausing]
        self._turn, self._paused, self._pause = (
            None,
            turn_id,
            (turn, point, [*waiting, decision_id]),
        )

    def replace(self, message: Copy) -> None:
        self.note(
            drafts.replacement(message.id, message.body, "history-repair", self._journal.spill)
        )
        if self._last and self._last[0] == message.id:
            self._last = message.id, message.body

    def _keep(self, present: rewinding.Context, kept: list[str], *, goes_back: bool) -> None:
        self._give_up_waiting()
        self._flush()
        self._records += rewinding.keeping(self._journal, present, kept, goes_back=goes_back)

    def remove(self, gone: Collection[str]) -> None:
        """The end of the context becomes a dead branch; any other part is compacted away."""
        if self._is_new:
            return
        with self._journal.read() as log:
            present = rewinding.context(log)
        kept = [key for key in present.ids if key not in gone]
        if len(kept) < len(present.ids):
            self._keep(present, kept, goes_back=kept == present.ids[: len(kept)])

    def clear(self) -> None:
        self._give_up_waiting()
        self._flush()
        journal, self._last = self._journal, None
        self.note(drafts.compaction([], journal.appender.head.seq, [], journal.spill, fold.TRIM))

    def compact(self, summary: list[Body], kept: list[str]) -> None:
        self.resume()  # a paused turn takes no compaction
        self._flush()
        journal, self._last = self._journal, None
        through = journal.appender.head.seq
        self.note(drafts.compaction(summary, through, kept, journal.spill, "summarize"))

    def reset(self, history: Sequence[Copy]) -> None:
        """Make the context just these. What the log has had before counts in no total again."""
        present, bodies = rewinding.Context(rewinding.NO_SUMMARY, []), {}
        if not self._is_new:
            with self._journal.read() as log:
                present = rewinding.context(log)
                bodies = reading.last_bodies(log, {message.id for message in history})
        rest, kept = iter(present.ids), []
        for message in history:
            if message.id not in rest:
                break
            kept.append(message.id)
        returns = [message.id for message in history if message.id in bodies]
        if kept != present.ids or present.summary.source:
            bare = present._replace(summary=rewinding.NO_SUMMARY)
            is_copied = not kept and bool(returns or any(m.origin != "own" for m in history))
            self._keep(bare, kept, goes_back=kept == present.ids[: len(kept)] and not is_copied)
        for message in history:
            if message.id in bodies and bodies[message.id] != message.body:
                self.replace(message)
        for number, message in enumerate(history[len(kept) :], len(kept) + 1):
            self.add(message._replace(origin="repeat") if message.id in bodies else message)
            if returns and message.id == returns[-1] and number == len(returns):
                self.note(self._journal.fact(fold.REWIND, {"to": message.id}))  # it is live again
