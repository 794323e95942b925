"""Why a run of a graph stopped, from what its tasks wrote after a checkpoint."""

import asyncio
import json
from collections.abc import Callable, Mapping
from typing import Any

from namzu_store.adapters import Change
from namzu_store.adapters.graph_log import Record, Typed, written
from namzu_store.adapters.graph_messages import INPUT
from namzu_store.dialects import text

INTERRUPT, ERROR = "__interrupt__", "__error__"
_HANDLED = "__error_source_node__"
_NO_TASK = "00000000-0000-0000-0000-000000000000"

Load = Callable[[Typed], Any]


def is_callers(record: Record) -> bool:
    """The writes of a `Command` that was given as input."""
    return bool(record["task"] == _NO_TASK)


def is_nodes(record: Record) -> bool:
    """`update_state` writes too, in a node's name."""
    return bool(record["path"].startswith("~__pregel_"))


def has_next(state: Mapping[str, Any]) -> bool:
    """Whether a node is due, by the channels that LangGraph starts nodes with."""

    def is_due(name: str, value: Any) -> bool:
        if name.startswith("join:"):  # as in join:a+b:c, with the nodes that are done
            done = value[0] if isinstance(value, tuple) else value
            return len(done) > name.count("+")
        return name.startswith("branch:to:") or name == INPUT

    return bool(state.get("__pregel_tasks")) or any(is_due(*pair) for pair in state.items())


def has_failed(record: Record) -> bool:
    """An error that the graph has a handler for is none."""
    channels = {name for _, name, _ in record["writes"]}
    return ERROR in channels and _HANDLED not in channels


def halts(record: Record) -> bool:
    return has_failed(record) or any(name == INTERRUPT for _, name, _ in record["writes"])


def standing(records: list[Record]) -> list[Record]:
    """The interrupts and errors of tasks that have not run to their end since."""
    latest = {record["task"]: record for record in records if halts(record) or is_nodes(record)}
    return list(filter(halts, latest.values()))


def error_of(records: list[Record], load: Load | None) -> BaseException | str | None:
    """A task's failure cancels the tasks beside it, so their errors come last."""
    stored = [value for record in records if has_failed(record) for value in written(record, ERROR)]
    errors = [str(load(value)) if load else "a node raised an error" for value in stored]
    real = [error for error in errors if not error.startswith("CancelledError")]
    return real[-1] if real else asyncio.CancelledError() if errors else None


def _wait(change: Change, record: Record, load: Load | None) -> None:
    for stored in written(record, INTERRUPT):
        loaded = load(stored) if load else None
        for one in loaded if isinstance(loaded, list | tuple) else [loaded]:
            value = getattr(one, "value", one)
            asked = json.loads(json.dumps(value, default=str, skipkeys=True), parse_constant=str)
            request = {"question": asked, "interruptId": getattr(one, "id", None)}
            change.wait("an interrupt" if asked is None else _reason(asked), request)


def _reason(asked: Any) -> str:
    """Never a part of a text, which `redact` could not find."""
    said = text.words(asked)
    return said if 0 < len(said) <= 200 and said.isprintable() else "an interrupt"


def show(
    change: Change, records: list[Record], new: list[Record], load: Load | None, *, anew: bool
) -> None:
    """`records` are the others, oldest first. Without `load` their values are secret.

    `anew`: messages were just added, which ends whatever was shown.
    """
    latest = standing([*records, *new])
    if not any(map(halts, records)):
        change.resume()  # what it waited for before this step is over
    if (anew or any(map(has_failed, new))) and (error := error_of(latest, load)):
        change.fail(error)
        return
    if {record["task"] for record in records if halts(record)} & {r["task"] for r in new}:
        change.resume()  # it was answered, and asks once more
        anew = True
    for record in latest:
        if anew or record in new:
            _wait(change, record, load)


def go_on(change: Change, writes: list[Record], source: str | None, *, has_messages: bool) -> None:
    """A checkpoint ends what its parent had stopped at. New input does so by its prompt, if any."""
    is_retry = source == "loop" or (source == "input" and not has_messages)
    if is_retry and any(map(has_failed, writes)):
        change.complete()
    elif source != "input":
        change.resume()
