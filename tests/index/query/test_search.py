import csv
import io
import json
import signal
import subprocess
import time
from datetime import date, timedelta

import apsw
import pytest

import namzu_store
from namzu_store import ExternalRef, QueryError
from namzu_store.index.query import search
from tests.logs import Log, new_id, usage
from tests.support import CLI, TABLES, chat, contents, eventually, plain_sqlite, run


def found(store, text, **options):
    return [hit.seq for hit in store.search(text, **options)]


@pytest.mark.parametrize(
    ("text", "hits"),
    [
        ("foo-bar", 1), ("a.b()", 1), ("C++", 1), ('"', 0), ("NOT", 1), ("cafe", 1), ("CAFÉ", 1),
        ("数据库", 1), ("据库", 1), ("库据", 0), ("데이터", 1), ("", 0), ("*", 0), ("foo AND", 0),
        ('"not here"', 1), ('"here not"', 0), ("conn*", 1), ("conn", 0), ('"not he"*', 1),
        ("text:foo", 0), ("NEAR(a b)", 0), ("foo\0bar", 1), ("\ud83d", 0), ("'; drop table--", 0),
        ('foo "unclosed', 0), ("^foo", 1), ("-foo", 1),
    ],
)  # fmt: skip
def test_any_search_gives_hits_or_none(home, reader, text, hits):
    Log(home).turn("foo-bar a.b() C++ café 连接数据库失败 데이터베이스 not here connection")
    result = reader.search(text)
    assert len(result) == hits and all(hit.highlights for hit in result)


def test_words_are_found_wherever_they_are_and_once(home, reader):
    log = Log(home).add("session_updated", title="titular")
    log.start("prompted")
    arguments = json.dumps({"script": "first\nargued"})
    log.say(None, toolCalls=[{"id": "c1", "function": {"name": "sh", "arguments": arguments}}])
    log.tool("sh", {"script": "first\nargued"}, "resulted")
    log.add("tool_completed", toolUseId="c2", toolName="t", result="eventful")
    spill, _ = log.spill({"role": "assistant", "content": "filler " * 700_000 + "buried"})
    log.say("filler", spill=spill)
    spill, _ = log.spill({"text": "inputted"})
    log.add("tool_executing", toolUseId="c3", toolName="t", input={"$spilledInput": spill})
    log.say("answered")
    log.end(result="answered")
    words = [
        "titular",
        "prompted",
        "argued",
        "resulted",
        "eventful",
        "buried",
        "inputted",
        "answered",
    ]
    for word in words:
        for exact in (False, True):
            (hit,) = reader.search(word, exact=exact)
            assert [hit.snippet[start:end] for start, end in hit.highlights] == [word]


@pytest.mark.parametrize("sync_between", [False, True])
def test_what_a_replacement_removed_is_nowhere(home, reader, sync_between):
    log = Log(home)
    prompt = log.start("secret prompt")
    log.add("session_updated", title="secret prompt", titleSource="derived")
    log.add("tool_completed", toolUseId="c", toolName="t", result="secret result, longer")
    if sync_between:
        reader.sync()
    result, answer = log.say("secret result", "tool", toolCallId="c"), log.say("secret answer")
    if sync_between:
        assert len(reader.sync() and reader.search("secret")) == 5
    log.replace(prompt, "clean", "user").replace(result, "clean", "tool").replace(answer, "clean")
    log.say("secret again", id=answer)
    log.end(result="secret answer")
    reader.sync()
    assert reader.search("secret") == reader.search("secret", exact=True) == []
    assert (reader.get(log.id).title, reader.get(log.id).messages) == ("clean", 3)
    assert contents(reader.messages(log.id)) == ["clean"] * 3
    for command in (["show", "--json"], ["export", "--format", "html"]):
        assert "secret" not in run(home, *command, log.id).stdout


def test_the_fold(home, reader):
    log = Log(home)
    first, second, _ = log.start("one"), log.say("two"), log.say("three")
    log.say("one again", "user", id=first)
    log.say("four")
    summary = [{"role": "system", "content": "summary"}]
    log.add(
        "compaction",
        replacesSeqRange=[1, 6],
        summary=summary,
        keptMessageIds=[second],
        pinned=[first],
    )
    assert contents(reader.messages(log.id)) == ["summary", "one again", "two", "four"]
    assert "three" in [entry.text for entry in reader.transcript(log.id)]
    assert len(reader.search("three")) == 1 and reader.get(log.id).messages == 4


def test_titles_and_denser_passages_rank_first(home, reader):
    log = Log(home).turn("start", "kiwi " + "other words " * 100).turn("next", "kiwi kiwi kiwi")
    log.add("session_updated", title="kiwi")
    assert found(reader, "kiwi") == [10, 8, 4]


def test_a_very_common_word_is_ranked_among_the_latest_sessions(home, reader, monkeypatch):
    monkeypatch.setattr(search, "RANK_ALL_UP_TO", 10)
    monkeypatch.setattr(search, "_ENOUGH_CANDIDATES", 1)
    old = Log(home, "old", at="2020-01-01T00:00").turn("common common common")
    logs = [Log(home).turn("common") for _ in range(80)]
    assert {hit.session_id for hit in reader.search("common", 5)} <= {log.id for log in logs}
    assert [hit.session_id for hit in reader.search("common", project="old")] == [old.id]
    assert reader.search("common", 81)[0].session_id == old.id
    assert len(reader.search("common", None)) == 81


def test_exact_search_is_literal(home, reader):
    Log(home).turn('say "a\\b" == None\nnext é', "Other")
    assert [
        found(reader, t, exact=True) for t in ('"a\\b" ==', "ne\nne", "é", "other", "100%")
    ] == [[3]] * 3 + [[]] * 2


def test_filters(home, reader, tmp_path):
    old = Log(home, "a", at="2020-01-01T00:00").turn("word", model="x")
    hidden = Log(home, "b").turn("word").add("session_updated", archived=True)
    child = Log(home, parent=old).turn("word")
    stuck = Log(home, "b", at="2026-02-01T00:00")
    stuck.start("word")

    def listed(**filters):
        return {s.id for s in reader.sessions(**filters)}

    assert listed() == {old.id, stuck.id}
    assert listed(children=True, archived=True) == {old.id, stuck.id, child.id, hidden.id}
    assert listed(project="b") == listed(project="/b") == listed(status="interrupted") == {stuck.id}
    assert listed(model="x") == listed(until=date(2021, 1, 1)) == listed(status="idle") == {old.id}
    assert listed(since="2026-01-15") == {stuck.id}
    assert listed(status="active") == listed(since=timedelta(0)) == listed(project="/none") == set()
    assert len(reader.search("word")) == 4 and len(reader.search("word", status="interrupted")) == 1
    here = chat(reader, cwd=tmp_path)
    assert [
        s["id"]
        for s in json.loads(run(home, "ls", "--project", ".", "--since", "7d", "--json").stdout)
    ] == [here]
    assert "not a time" in run(home, "ls", "--since", "01/02/2024", code=2).stderr


def test_usage_of_open_and_interrupted_turns_is_the_last_reported(home, reader):
    log = Log(home).turn("a", tokens=100, cost=0.1)
    log.start("b")
    log.add("token_usage_updated", **usage(5)).add("token_usage_updated", **usage(20, 0.2))
    assert (reader.get(log.id).tokens, reader.get(log.id).cost) == (120, 0.3)
    log.add(
        "turn_failed", failure={"code": "interrupted"}, settlement={"status": "failed"} | usage(0)
    )
    assert [(t.status, t.tokens) for t in reader.turns(log.id)] == [
        ("completed", 100),
        ("failed", 20),
    ]


def test_stats(home, reader):
    log = Log(home).turn("a", model="x", tokens=100, cost=1)
    log.at = "2026-01-02T00:00"
    log.start("b", model="y")
    log.tool("sh", {}, "no", is_error=True)
    log.tool("sh", {}, "yes", call="c2")
    log.end(tokens=50, cost=2)

    def rows(by, **filters):
        return [
            (r.key, r.turns, r.tokens, r.cost, r.tool_errors) for r in reader.stats(by, **filters)
        ]

    assert rows("day") == [("2026-01-01", 1, 100, 1, 0), ("2026-01-02", 1, 50, 2, 1)]
    assert rows("project") == [("p", 2, 150, 3, 1)]
    assert rows("model", since="2026-01-02") == rows("model", model="y") == [("y", 1, 50, 2, 1)]
    assert rows("tool") == [("sh", 1, None, None, 1)]


def test_the_earliest_claim_of_a_reference_wins(home, reader):
    origin = {"protocol": "ag-ui", "externalSessionId": "t1"}
    late, early = (Log(home, at=f"2026-01-0{day}T00:00", origin=origin) for day in (2, 1))
    late.add("turn_started", turnId=new_id(), origin={"protocol": "a2a", "externalTurnId": "x"})
    assert reader.find(ExternalRef("ag-ui", "t1", "thread")).id == early.id
    rows = reader.sql("select session_id, kind from external_refs order by kind")
    assert [tuple(row.values()) for row in rows] == [(early.id, "thread"), (late.id, "turn")]


def test_an_id_may_be_any_unique_start_or_end(home, reader):
    first, _ = (Log(home, id=f"aaaaaaaa-0000-4000-8000-00000000{end}") for end in ("bbb1", "bbb2"))
    assert (
        reader.get("bb1").id
        == reader.get("0BBB1").id
        == reader.get(first.id[:-1] + "1").id
        == first.id
    )
    assert reader.get("ffff") is reader.get("") is reader.get("%") is reader.get(new_id()) is None
    assert "fits several" in run(home, "show", "aaaa", code=1).stderr


@pytest.mark.parametrize(
    "query",
    [
        "delete from _sessions", "drop view sessions", "attach 'x.db' as x", "vacuum into 'x.db'",
        "vacuum", "pragma user_version = 5", "pragma journal_mode = delete", "begin immediate",
        "select load_extension('x')", "create temp table t (a)", "select 1; delete from _turns",
        "insert into _words (_words) values ('delete-all')", "select zeroblob(1e9)", "selec", "select ?",
    ],
)  # fmt: skip
def test_sql_that_does_more_than_read_is_refused(home, reader, tmp_path, query):
    Log(home).turn("hi")
    with pytest.raises(QueryError):
        reader.sql(query)
    assert not (tmp_path / "x.db").exists() and len(reader.search("hi")) == 1


ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"


def test_sql_that_never_ends_is_stopped_by_the_limit_or_by_ctrl_c(home, reader):
    with pytest.raises(QueryError, match="time limit"):
        reader.sql(ENDLESS, timeout=0.1)
    reader.close()
    command = [*CLI, "--home", home, "sql", "--timeout", "600", ENDLESS]

    def hear_ctrl_c():  # a job in the background inherits "ignore"
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c)
    try:
        eventually((home / "index.sqlite.data-wal").exists)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1].strip() == "Aborted!"
    finally:
        process.kill()


def test_sql_parameters_and_output(home, reader):
    log = Log(home, "-work-p").turn("=cmd|' /C calc'!A0, \"x\"")
    assert reader.sql("select :a as a, 2 as a", {"a": "'"}) == [{"a": "'", "a:2": 2}]
    assert reader.sql("select value from json_each('[1]')") == [{"value": 1}]
    assert len(reader.sql("select * from pragma_table_info('turns')")) > 8
    query = "select title, project, x'00ff' as b from sessions where turns = ? and id = ?"
    rows = list(csv.reader(io.StringIO(run(home, "sql", query, 1, log.id, "--csv").stdout)))
    assert rows[1] == ["'=cmd|' /C calc'!A0, \"x\"", "-work-p", "00ff"]
    assert json.loads(run(home, "sql", "select :n as n", "-p", "n=007", "--json").stdout) == [
        {"n": "007"}
    ]
    assert "CREATE VIEW sessions" in run(home, "sql", "--schema").stdout


def test_a_plain_sqlite_reads_every_public_table(store):
    chat(store, thread="t", tags=["x"], ref=ExternalRef("p", "1"))
    for table in TABLES:
        (row,) = store.sql(f"select count(*) as n from {table}")
        assert plain_sqlite(
            store.index_path, f"select count(*) from (select * from {table})"
        ) == str(row["n"])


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
            if s.startswith("SCAN") and s.split()[1] not in ("line", "m", "_words", "CONSTANT")
        ]
        assert not [s for s in scans if "subquery" not in s], (statement, steps)
        assert not [s for s in steps if "AUTOMATIC" in s or s.endswith("(kind=?)")], statement
        if "ORDER BY s.updated_at DESC, s.id DESC" in statement and "NOT INDEXED" not in statement:
            assert not any("TEMP B-TREE" in step for step in steps), (statement, steps)
    db.close()
