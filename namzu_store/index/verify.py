"""Reads everything again, into a second index, and compares."""

import tempfile

import apsw

from namzu_store.index import failures
from namzu_store.index.build.derive import decode_cursor
from namzu_store.index.keeper import Index
from namzu_store.index.query import catalogue
from namzu_store.log import disk, layout, lease, tombstones
from namzu_store.model import Problem, Progress

_COMPARED = {
    "_sessions": """id, cwd, title, status, archived, created_at, updated_at, turns, messages,
                    tool_calls, tokens, cost, records, damaged, details, claim, metadata""",
    "_turns": "number, id, status, model, started_at, ended_at, tokens, cost, tool_errors",
    "_calls": "number, turn, call_id, name, is_error, duration_ms",
    "_usage": "at, number, turn, model, prompt, completion, cached, written, cost",
    "_tallies": "quarter, model, branch, turns, tool_calls, tool_errors, tokens",
    "_touches": "call, _touches.path, action, seq",
    "_facts": "kind, key",
    "_annotations": "key, at, value",
    "_passages": "offset, kind, length",
}
_TREE_COLUMNS = "shown, iif(shown, parent_id, 0), iif(shown, root_id, 0), iif(shown, depth, 0)"
_REBUILD = "`namzu-index rebuild` mends the index"


def verify(index: Index, progress: Progress | None) -> list[Problem]:
    index.sync()
    with (
        disk.reporting("verify", index.home),
        tempfile.TemporaryDirectory(prefix="namzu-verify-") as folder,
    ):
        fresh = Index(index.home, f"{folder}/index.sqlite")
        try:
            fresh.sync(afresh=True, progress=progress)
            with fresh.database.connection() as db:
                found = catalogue.problems(db) + _beyond_the_rows(db, index.home)
                found += _differences(db, index.path)
        except apsw.Error as error:
            raise failures.reported(error, fresh.path) from error
        finally:
            fresh.database.close()
    return sorted(found, key=lambda problem: (problem.log_path, problem.seq or 0))


def _beyond_the_rows(db: apsw.Connection, home: str) -> list[Problem]:
    """Torn tails, and bundles that are not as their tombstones say."""
    found: list[Problem] = []
    for path, stored in db.execute("SELECT path, cursor FROM _files JOIN _cursors USING (file)"):
        cursor = decode_cursor(stored)
        if path.endswith(layout.TOMBSTONE):
            found += tombstones.check_bundle(home, path, cursor.state)
        head, torn = cursor.state.head, cursor.stamp.size - cursor.state.head.end
        if torn and not cursor.damaged and lease.live_fence(f"{home}/{path}") is None:
            detail = f"the last {torn:,} bytes are an unfinished line; the next writer cuts it off"
            found.append(Problem(path, "torn_tail", head.seq + 1, detail))
    return found


def _differences(db: apsw.Connection, live: str) -> list[Problem]:
    """Files that changed while we read are left out: the two indexes may rightly differ."""
    db.execute("ATTACH ? AS live; BEGIN", (live,))
    if db.execute("PRAGMA live.quick_check(1)").get != "ok":
        return [Problem(live, "index_mismatch", None, f"SQLite finds it corrupt; {_REBUILD}")]
    listed = "SELECT path, signature FROM {}._files"
    steady = f"SELECT path FROM ({listed.format('main')} INTERSECT {listed.format('live')})"
    counts = f"SELECT count(*) FROM ({listed.format('main')} UNION {listed.format('live')})"
    compared = dict(_COMPARED)
    if db.execute(f"SELECT ({counts}) = (SELECT count(*) FROM ({steady}))").get:
        compared["_sessions"] += f", {_TREE_COLUMNS}"
    paths: set[str] = set()
    for table, columns in compared.items():
        only_live = "AND live AND length" if table == "_passages" else ""
        ours, theirs = (
            f"""SELECT _files.path, {columns} FROM {side}.{table} JOIN {side}._files USING (file)
                WHERE _files.path IN ({steady}) {only_live}"""
            for side in ("main", "live")
        )
        for query in (f"{ours} EXCEPT {theirs}", f"{theirs} EXCEPT {ours}"):
            paths.update(row[0] for row in db.execute(query))
    detail = f"the index does not agree with the log; {_REBUILD}"
    return [Problem(path, "index_mismatch", None, detail) for path in paths]
