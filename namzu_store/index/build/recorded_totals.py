"""Costs that a source recorded for many calls at once, its sub-agents' among them."""

from collections.abc import Iterable
from typing import Any

import apsw
from msgspec.structs import astuple

from namzu_store.format.meter import RecordedTotal
from namzu_store.index.build.rows import UsageRow
from namzu_store.index.tallies import END_OF_TIME

_COVERED = "file = :file AND at >= :since AND number <= :through AND unrecorded"
_OF_MODEL = f"{_COVERED} AND (:model IS NULL OR model = :model)"
# What the kinds of token usually cost beside each other. It only decides on which day cents fall.
_WEIGHT = "max(1, prompt - 0.9 * cached + 5 * completion)"


def share_out(db: apsw.Connection, file: int, total: RecordedTotal) -> None:
    """Put each model's dollars on the session's own calls of it, or else in a row of their own."""
    covered: dict[str, Any] = {"file": file, "since": total.since, "through": total.through}
    for share in total.shares:
        given = covered | {"model": share.model}
        if whole := db.execute(f"SELECT sum({_WEIGHT}) FROM _usage WHERE {_OF_MODEL}", given).get:
            db.execute(
                f"UPDATE _usage SET cost = coalesce(cost, 0) + :rate * {_WEIGHT} WHERE {_OF_MODEL}",
                given | {"rate": share.dollars / whole},
            )
        else:
            row = UsageRow(
                file, total.at, share.number, total.turn, share.model, cost=share.dollars
            )
            db.execute(f"REPLACE {UsageRow.into()}", astuple(row))
    db.execute(
        f"UPDATE _usage SET cost = coalesce(cost, 0), unrecorded = 0 WHERE {_COVERED}", covered
    )


def settle(db: apsw.Connection, session_ids: Iterable[str]) -> set[int]:
    """Note when an ancestor pays for these sessions and those below. Returns the changed files."""
    changed: set[int] = set()
    pending = list(session_ids)
    while pending:
        found: Any = db.execute(
            """SELECT s.id, s.file, s.paid_from, s.paid_until,
                      coalesce(p.pays_from, p.paid_from),
                      iif(p.pays_from IS NULL, p.paid_until, coalesce(p.pays_until, ?2))
               FROM _sessions s LEFT JOIN _sessions p
                 ON p.id = s.parent_id AND p.shown AND NOT s.is_top AND p.agent = s.agent
               WHERE s.id = ?1 AND s.shown""",
            (pending.pop(), END_OF_TIME),
        ).fetchone()
        if found and found[2:4] != found[4:]:
            session_id, file, _, _, *span = found
            db.execute(
                "UPDATE _sessions SET paid_from = ?, paid_until = ? WHERE file = ?", (*span, file)
            )
            changed.add(file)
            pending += children(db, [session_id])
    return changed


def children(db: apsw.Connection, session_ids: Iterable[str]) -> list[str]:
    found = db.executemany("SELECT id FROM _sessions WHERE claimed_parent = ?", zip(session_ids))
    return [child_id for (child_id,) in found]
