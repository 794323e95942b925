"""The turn rules and a session's status. They live here and nowhere else."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from namzu_store.errors import TurnStateError
from namzu_store.format.records import Record, type_name
from namzu_store.model import Status

Phase = Literal["none", "running", "paused", "interrupted"]


class TurnMark(NamedTuple):
    """The active turn as a writer sees it."""

    phase: Phase = "none"
    id: str | None = None


NO_TURN = TurnMark()

_ALWAYS = {"audit", "log_repaired", "message_replaced", "session_updated", "checkpoint_pruned"}
_CLOSING = {"turn_completed", "turn_failed"}
_DECISIONS = {"decision_requested", "decision_resolved", "decision_expired"}
_BETWEEN_TURNS = {"compaction", "child_session_ended"}
_WORK = {
    "message", "tool_executing", "tool_completed", "token_usage_updated", "checkpoint_written",
    "child_session_spawned", "turn_paused",
}  # fmt: skip

ACCEPTS: dict[Phase, set[str]] = {
    "none": _ALWAYS | _BETWEEN_TURNS | {"session_started", "turn_started"},
    "running": _ALWAYS | _BETWEEN_TURNS | _CLOSING | _DECISIONS | _WORK,
    "paused": _ALWAYS | _CLOSING | _DECISIONS | {"turn_resuming"},
    "interrupted": _ALWAYS | _CLOSING | {"turn_resuming"},
}
_LEADS_TO: dict[str, Phase] = {
    "turn_started": "running",
    "turn_resuming": "running",
    "turn_paused": "paused",
    "turn_completed": "none",
    "turn_failed": "none",
}
_ADVICE: dict[Phase, str] = {
    "none": "no turn is open",
    "running": "a turn is running; complete it first",
    "paused": "a turn is paused; call resume_turn() or abandon_turn() first",
    "interrupted": "a turn was interrupted; call resume_turn() or abandon_turn() first",
}


def after(mark: TurnMark, record_type: str, turn_id: str | None) -> TurnMark:
    """The mark once a record is written, or TurnStateError if it may not be."""
    if turn_id is not None and turn_id != mark.id and record_type != "turn_started":
        raise TurnStateError(f"turn {turn_id} has ended; start a new one", reason="closed")
    if record_type not in ACCEPTS[mark.phase]:
        raise refusal(mark, f"write {record_type}")
    phase = _LEADS_TO.get(record_type)
    if phase is None:
        return mark
    return NO_TURN if phase == "none" else TurnMark(phase, turn_id)


def refusal(mark: TurnMark, action: str) -> TurnStateError:
    blockers = (mark.id,) if mark.id else ()
    message = f"cannot {action}: {_ADVICE[mark.phase]}"
    return TurnStateError(message, reason=mark.phase, blockers=blockers)


def mark_from_end(newest_first: Iterable[Record]) -> TurnMark | None:
    """The turn that a new writer inherits, from as few of the last records as tell it.

    None: these records do not tell.
    """
    for record in newest_first:
        kind = type_name(record)
        if kind in _CLOSING:
            return NO_TURN
        if kind == "turn_paused":
            return TurnMark("paused", record.turn_id)
        if record.turn_id and (kind in _LEADS_TO or kind in _WORK):
            return TurnMark("interrupted", record.turn_id)
    return None


def status(*, held: Status | None, last_turn: str | None, turns: int, failed_turns: int) -> Status:
    """The first match. Whether an `active` session is in fact interrupted is up to its lease."""
    table: list[tuple[bool, Status]] = [
        (last_turn == "open", "active"),
        (last_turn == "paused", "awaiting_hitl"),
        (0 < turns == failed_turns, "failed"),
    ]
    return held or next((result for applies, result in table if applies), "idle")
