"""Writes an import's records, in turns that carry on from those that the log has."""

from datetime import datetime

from namzu_store import values
from namzu_store.engine.checkpoints import TurnProgress
from namzu_store.engine.journal import Journal
from namzu_store.format import drafts, ids
from namzu_store.format.chain import Draft
from namzu_store.format.records import UsageNote
from namzu_store.format.spend import Spend
from namzu_store.transfer.importers.events import Message
from namzu_store.transfer.recording.stored import Stored

_BYTES_A_WRITE = 128 << 10


class TurnWriter:
    """With no journal, it writes nothing. `at` is the time of the next record.

    A turn's records reach the journal together, so within one, `flush` before looking at that.
    """

    def __init__(self, journal: Journal | None, stored: Stored, at: str) -> None:
        self.journal, self.at = journal, at
        self.turn: TurnProgress | None = None
        self.changed = False
        self._stored = stored
        self._early: list[tuple[Spend, UsageNote]] = []
        self._waiting: list[Draft] = []
        self._waiting_bytes = 0

    def write(self, record: Draft, record_id: str | None = None) -> None:
        if not self.changed:
            self.changed = True
            self._close_leftover()
            if not self._stored.revision:  # calls are recorded one by one from here on
                self._stored.revision = 1
                self.write(self.fact("session", {"imported": 1}))
        record.id, record.ts = record_id or _marked(ids.new_id()), self.at
        if self.journal:
            self._waiting.append(record)
            self._waiting_bytes += len(record.payload)
            if not self.turn or self._waiting_bytes > _BYTES_A_WRITE or self.journal.spill.waiting:
                self.flush()

    def flush(self) -> None:
        records, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if self.journal and records:
            self.journal.write(*records)

    def fact(self, kind: str, data: dict[str, object]) -> Draft:
        return drafts.fact(kind, self.journal.tenant_id if self.journal else None, data)

    def spill(self, body: drafts.Spilled, other_key: str) -> dict[str, object]:
        return self.journal.spill(body, other_key) if self.journal else {}

    def start(self, message: Message, message_id: str, *, is_new: bool) -> TurnProgress:
        """Unless `is_new`, the turn is more of the log's last one."""
        stored = self._stored
        if stored.has_turns and (stored.ends_on_start or not is_new):
            self.write(self.fact("continuation", {}))
        elif message.is_inherited:
            self.write(self.fact("inherited", {}))
        stored.has_turns, stored.ends_on_start = True, False
        turn = self.turn = TurnProgress(_marked(ids.new_id()), self.at)
        prompt = message.system_prompt and message.system_prompt[: values.MAX_LINE // 8]
        model = message.model or "unknown"
        self.write(drafts.turn_started(turn.turn_id, message_id, model, systemPrompt=prompt))
        return turn

    def _close_leftover(self) -> None:
        """A turn of an import that crashed is carried on; anyone else's was interrupted."""
        self.flush()
        phase, turn_id = self.journal.mark if self.journal else ("none", None)
        if not (self.journal and turn_id and phase == "interrupted"):
            return
        if ids.is_derived(turn_id):
            settled = drafts.settlement("completed", self._stored.open_turn_spent)
            record = drafts.turn_completed(turn_id, "", settled, self.spill)
            record.id = _marked(ids.new_id())
        else:
            record = drafts.turn_cut_short(turn_id, "interrupted")
        record.ts, self.changed = self.at, True
        self.journal.write(record)

    def finish(self) -> None:
        self.end()
        if self.journal and (left := self.journal.mark.id) and ids.is_derived(left):
            self._close_leftover()

    def last_seq(self) -> int:
        """For a record that is about to be written."""
        self._close_leftover()
        return self.journal.appender.head.seq if self.journal else 1

    def spend(self, more: Spend, note: UsageNote) -> None:
        if turn := self.turn:
            turn.spent = turn.spent.plus(more)
            if note.kind == "total":
                turn.spent = turn.spent._replace(unpriced=0)
            self.write(drafts.usage(turn.turn_id, turn.spent, note))
        elif self._stored.has_turns:
            self.write(self.fact("usage", more.payload(note)))
        else:
            note.at = self.at
            self._early.append((more, note))

    def spend_early(self) -> None:
        """Usage that came before any message goes to the first turn."""
        while self._early:
            self.spend(*self._early.pop(0))

    def end(self, status: str = "completed", error: str = "") -> None:
        turn, self.turn = self.turn, None
        if turn is None:
            return
        self._stored.completed_at = self.at if status == "completed" else ""
        took = datetime.fromisoformat(self.at) - datetime.fromisoformat(turn.started_at)
        ended = status if status in ("completed", "cancelled") else "failed"
        milliseconds = max(0, int(took.total_seconds() * 1000))
        settled = drafts.settlement(ended, turn.spent, turn.iteration, milliseconds)
        if ended == "failed":
            said = error or f"The run was {status}."
            self.write(drafts.turn_failed(turn.turn_id, status, said, settled))
        else:
            self.write(drafts.turn_completed(turn.turn_id, "", settled, self.spill))


def _marked(new_id: str) -> str:
    """With the version of a derived id, by which an import's records are known."""
    return f"{new_id[:14]}5{new_id[15:]}"
