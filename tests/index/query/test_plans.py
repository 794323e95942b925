"""SQLite's plans for our queries."""

import apsw

import namzu_store
from namzu_store import ExternalRef
from tests.support import chat


def test_no_query_about_some_sessions_reads_all_of_them(home):
    plans = []

    def explain(cursor, statement, bindings):
        if statement.lstrip().startswith(("SELECT", "WITH")):
            plans.append((statement, bindings))
        return True

    apsw.connection_hooks.append(lambda db: setattr(db, "exec_trace", explain))
    try:
        with namzu_store.open(home) as store:
            view, ref = store.for_tenant("t"), ExternalRef("p", "x")
            id = chat(view, thread="th", tags=["x"], ref=ref)
            with view.resume(id) as session:
                child = session.spawn("child")
            child.close()
            note = view.memory.create("t", "c", project="/work")
            store.sync()
            plans.clear()
            for asker in (store, view):
                for filters in ({}, {"status": "failed"}, {"tag": "x"}, {"model": "m"}, {"thread": "th"},
                                {"project": "/work"}, {"children": True}, {"since": "1d"}):  # fmt: skip
                    asker.sessions(after=f"9999|{id}", **filters)
                for ask in (
                    asker.get,
                    asker.drill,
                    asker.ancestry,
                    asker.children,
                    asker.tree,
                    asker.turns,
                ):
                    ask(child.id[-8:])
                asker.find(ref), asker.refs("p"), asker.memory.get(note.id), asker.search("hello")
                asker.replay.pending_decisions()
            view.threads.sessions("th", "/work")
            index = store.index_path
    finally:
        apsw.connection_hooks.pop()
    db = apsw.Connection(index)
    db.register_fts5_function("occurrences", lambda match: 1)
    assert len(plans) > 50
    for statement, bindings in plans:
        steps = [row[3] for row in db.execute(f"EXPLAIN QUERY PLAN {statement}", bindings)]
        scans = [
            s
            for s in steps
            if s.startswith("SCAN")
            and s.split()[1] not in ("line", "m", "_words", "_terms", "json_each", "CONSTANT")
        ]
        assert not [s for s in scans if "subquery" not in s], (statement, steps)
        assert not [s for s in steps if "AUTOMATIC" in s or s.endswith("(kind=?)")], statement
        if "ORDER BY s.updated_at DESC, s.id DESC" in statement and "NOT INDEXED" not in statement:
            assert not any("TEMP B-TREE" in step for step in steps), (statement, steps)
    db.close()
