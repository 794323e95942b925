"""Users' own SQL."""

import csv
import io
import json
import signal
import subprocess
import time

import pytest

from namzu_store import ExternalRef, QueryError
from tests.logs import Log
from tests.support import CLI, TABLES, chat, eventually, plain_sqlite, run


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
