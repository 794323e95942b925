"""Compares the files of a home with what the index has read."""

from collections.abc import Collection

import apsw

from namzu_store.log import scan

Scope = Collection[str] | None
"""Files and folders relative to the home. None is the whole of it."""


def look(home: str, scope: Scope) -> scan.Listing:
    return (scan.whole_home(home) if scope is None else scan.Scan(home).add(scope)).files


def indexed(db: apsw.Connection, scope: Scope, found: scan.Listing) -> scan.Listing:
    """What the index has of a scope, and of whatever else a look at it found."""
    if scope is None:
        return dict(db.execute("SELECT path, signature FROM _files"))
    rows = db.executemany(
        """SELECT path, signature FROM _files
           WHERE path = ?1 OR (path > ?1 || '/' AND path < ?1 || '0')""",
        [(path,) for path in {*scope, *found}],
    )
    return dict(rows)


def with_changed_spills(db: apsw.Connection, home: str, scope: Scope) -> set[str]:
    query = "SELECT f.path, s.path, s.signature FROM _spills s JOIN _files f USING (file)"
    found = (
        db.execute(query)
        if scope is None
        else db.executemany(f"{query} WHERE f.path = ?", [(path,) for path in scope])
    )
    return {log for log, spill, seen in found if scan.signature_of(f"{home}/{spill}") != seen}


def differing(db: apsw.Connection, home: str, scope: Scope, found: scan.Listing) -> set[str]:
    """The files that came, went or changed."""
    known = indexed(db, scope, found)
    changed = set() if found == known else {path for path, _ in found.items() ^ known.items()}
    return changed | with_changed_spills(db, home, scope)
