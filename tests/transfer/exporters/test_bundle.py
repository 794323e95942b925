import hashlib
import io
import json
import tarfile
from html.parser import HTMLParser

import duckdb
import pytest

import namzu_store
from namzu_store import DamagedDataError, transfer
from tests.logs import new_id
from tests.support import chat, files_of, run, say

NASTY = '</pre><script>alert(1)</script><img src=x onerror="x"> ``` # [a](b) &amp;'


@pytest.fixture
def family(store):
    with (
        store.create_session("/work", NASTY, tags=[NASTY]) as session,
        session.turn(NASTY, model=NASTY) as turn,
    ):
        turn.tool_result(turn.tool_call(NASTY, {NASTY: NASTY}), NASTY)
        turn.add_message(say("x" * (5 << 20)))
        turn.add_usage(prompt_tokens=5, cost=0.25)
        turn.checkpoint()
        with turn.spawn(NASTY) as child:
            child.add_message("from the child")
    return session.id


def test_message_text_never_becomes_markup_in_html(home, family):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            seen.update([tag, *dict(attributes)])

        def handle_data(self, data):
            texts.append(data.strip())

    seen, texts = set(), []
    Page().feed(run(home, "export", family, "--tree", "--format", "html").stdout)
    assert (
        not seen & {"script", "img", "link", "src", "onerror"} and {"details", "nav", "ol"} <= seen
    )
    assert texts.count(NASTY) >= 5 and "from the child" in texts and "$0.2500" in texts


def test_markdown_and_json(home, family, tmp_path):
    markdown = run(home, "export", family).stdout
    assert f"````text\n{NASTY}\n````" in markdown and "from the child" not in markdown
    assert "<script>" not in markdown.splitlines()[0].replace("\\<", "")
    run(home, "export", family, "--tree", "--format", "json", "-o", "out.json")
    top, child = json.loads((tmp_path / "out.json").read_text())["sessions"]
    assert (top["entries"][0]["body"]["content"], child["session"]["parent_id"]) == (NASTY, family)


@pytest.mark.slow
def test_a_bundle_moves_sessions_byte_for_byte_and_only_ever_adds(store, home, family, tmp_path):
    other = tmp_path / "other"

    def bring_over():
        run(home, "export", family, "--format", "bundle", "-o", "b.tgz")
        report = json.loads(run(other, "import", "bundle", "b.tgz", "--json").stdout)
        return report["added"], report["updated"], report["unchanged"], len(report["unreadable"])

    assert bring_over() == (2, 0, 0, 0)
    (home / "identity.json").unlink()  # a home's own, and in no bundle
    assert {k.replace(str(other), str(home)): v for k, v in files_of(other).items()} == files_of(
        home
    )
    with store.resume(family) as session:
        session.add_message("more")
    assert bring_over() == (0, 1, 1, 0)
    run(other, "rename", family, "there"), run(home, "rename", family, "here")
    assert bring_over() == (0, 0, 1, 1) and "there" in run(other, "ls").stdout


def test_a_bundle_of_all_says_how_many_cold_sessions_it_leaves_out(store, home):
    export = "export", "--format", "bundle", "-o", "all.tgz"
    _, *cold = (chat(store) for _ in range(3))
    assert "warning" not in run(home, *export).stderr
    for id in cold:
        store.archive.put(id, "cold")
    warning, wrote = run(home, *export).stderr.splitlines()
    assert warning.startswith("warning: ") and "2 sessions in cold storage; restore" in warning
    assert wrote == "Wrote 1 session to all.tgz"


def crafted(path, name, kind=tarfile.REGTYPE, data=b"x", listed=b"x"):
    manifest = json.dumps({"v": 1, "files": {name: hashlib.sha256(listed).hexdigest()}}).encode()
    with tarfile.open(path, "w:gz") as archive:
        for member, content, type in (
            (name, data, kind),
            ("manifest.json", manifest, tarfile.REGTYPE),
        ):
            info = tarfile.TarInfo(member)
            info.type, info.linkname, info.size = (
                type,
                "/tmp",
                len(content) * (type == tarfile.REGTYPE),
            )
            archive.addfile(info, io.BytesIO(content))


ID = new_id()


@pytest.mark.parametrize(
    "how",
    [{"name": "../out"}, {"name": "/tmp/out"}, {"name": f"projects/p/{ID}/../../../../out"},
     {"name": f"projects/../{ID}.jsonl"}, {"name": "index.sqlite"},
     {"name": f"projects/p/{ID}/link", "kind": tarfile.SYMTYPE},
     {"name": f"projects/p/{ID}.jsonl", "listed": b"y"}],
)  # fmt: skip
def test_a_bad_bundle_writes_nothing_anywhere(store, tmp_path, how):
    crafted("bad.tgz", **how)
    before = files_of(tmp_path)
    with pytest.raises(DamagedDataError, match=r"bad\.tgz"):
        transfer.import_history(store, "bundle", "bad.tgz")
    assert files_of(tmp_path) == before


def test_parquet_from_several_machines_reads_as_one_data_set(store, home, family, tmp_path):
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
