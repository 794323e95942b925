"""Which imported session a message or model call is its own in, since other files may repeat it."""

from collections.abc import Collection, Iterable, Iterator

import apsw

from namzu_store.format import ids, refs
from namzu_store.format import records as r
from namzu_store.format.ledger import Ledger
from namzu_store.index.passages import owner_of


def keys_of(records: Iterable[r.Record], ledger: Ledger) -> set[int]:
    """Of the user's messages, the calls, and the answers that can end a conversation."""
    turns = [turn for turn in ledger.turns.values() if turn.is_imported]
    if not turns:
        return set()
    inherited = {part for turn in turns if turn.is_inherited for part in (turn.id, turn.part_id)}
    found = {call.id for call in ledger.meter.calls.values() if call.id}
    for record in records:
        if type(record) is not r.Message or not record.content or record.turn_id in inherited:
            continue
        body, source = record.content, record.content.get("source")
        if body.get("role") == "user":
            found.add(record.message_id)
        elif type(source) is dict and type(source.get("id")) is str and "paidBy" not in source:
            found.add(source["id"])  # the first release named a call only here
            if "toolCalls" not in body:
                found.add(record.id)
    return set(map(owner_of, found))


def holders(
    db: apsw.Connection, protocol: str, calls: Collection[str], messages: Collection[str]
) -> Iterator[tuple[str, str, str]]:
    """The source's key of each that is stored, with its session's id and external id."""
    low, high = refs.key_range(protocol, "session", "")
    if not db.execute(
        "SELECT 1 FROM _facts WHERE kind = 'ref' AND key BETWEEN ? AND ? LIMIT 1", (low, high)
    ).get:
        return
    asked = {owner_of(call): call for call in calls}
    asked |= {owner_of(ids.derived_id("message", key)): key for key in messages}
    rows = db.executemany(
        """SELECT o.key, s.id, f.key
           FROM _originals o CROSS JOIN _sessions s USING (file) CROSS JOIN _facts f USING (file)
           WHERE o.key = ? AND s.shown AND f.kind = 'ref' AND f.key BETWEEN ? AND ?""",
        [(key, low, high) for key in asked],
    )
    for key, session_id, ref in rows:
        yield asked[key], session_id, refs.external_id(ref)
