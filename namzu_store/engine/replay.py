"""The conversation as it was at an earlier point, with answers put in for pending calls."""

from collections.abc import Iterator

import msgspec

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.engine import checkpoints, reading
from namzu_store.errors import MutationNotApplicableError, NotFoundError
from namzu_store.format import drafts, fold, ids, sdk
from namzu_store.format import records as r
from namzu_store.log.reader import LogFile
from namzu_store.model import Attribution, Body, Replay, ToolResponse


def prepare(
    session: reading.SessionLog,
    checkpoint: str,
    at_message: str | int | None,
    mutations: tuple[ToolResponse, ...],
) -> Replay:
    with session.opened() as log:
        whole = at_message is not None or checkpoint == "emergency"
        point = None if whole else checkpoints.named(log, checkpoint)
        through = point.through_seq if point else _seq_of(log, at_message)
        bodies = reading.load(log.path, fold.fold(up_to(log, through)))
    mutations = tuple(
        msgspec.structs.replace(given, content=values.plain(given.content, "a mutation's content"))
        for given in mutations
    )
    for mutation in mutations:
        _inject_tool_response(bodies, mutation)
    attribution = Attribution(
        session.place.id, ids.now(), through, point.id if point else None, mutations
    )
    return Replay(sdk.as_given(bodies), point, attribution)


def _seq_of(log: LogFile, message: str | int | None) -> int:
    """Of a message, or with None of the last line."""
    for record, _ in log.backwards():
        if message is None or (
            isinstance(record, r.Message) and message in (record.message_id, record.seq)
        ):
            return record.seq
    raise NotFoundError(f"{log.path} has no message {message!r}")


def up_to(log: LogFile, seq: int) -> Iterator[r.Record]:
    """With later replacements too: going back must not bring back what a guardrail removed."""
    for record in log.records():
        if record.seq <= seq or (type(record) is r.MessageReplaced and record.reason != "pin-slot"):
            yield record


def _inject_tool_response(bodies: list[Body], mutation: ToolResponse) -> None:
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
