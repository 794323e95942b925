"""Exports as Parquet."""

import duckdb

import namzu_store
from namzu_store import transfer
from tests.support import chat, run


def test_parquet_from_several_machines_reads_as_one_data_set(store, home, nasty_family, tmp_path):
    run(home, "export", "--format", "parquet", "-o", "out", "--machine", "one")
    with namzu_store.open(tmp_path / "other") as other:
        chat(other)
        for _ in range(2):
            assert transfer.export_parquet(other, "out", machine="two")["messages"] == 2

    def table(name):
        return f"read_parquet('out/{name}/*/*.parquet', hive_partitioning = true)"

    query = f"select machine, count(*), sum(cost) from {table('sessions')} group by 1 order by 1"
    assert duckdb.sql(query).fetchall() == [("one", 2, 0.25), ("two", 1, 0.5)]
    types = dict(
        duckdb.sql(
            f"select column_name, column_type from (describe from {table('sessions')})"
        ).fetchall()
    )
    assert (types["created_at"], types["tokens"], types["archived"]) == (
        "TIMESTAMP WITH TIME ZONE",
        "BIGINT",
        "BOOLEAN",
    )
    assert duckdb.sql(
        f"select count(*), max(length(text)) from {table('messages')}"
    ).fetchall() == [(7, 5 << 20)]
    assert duckdb.sql(f"select count(*) from {table('notes')}").fetchall() == [(0,)]
