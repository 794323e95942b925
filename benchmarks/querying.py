"""Questions to the index, beside DuckDB, ripgrep and a scan of the files."""

import json
import shutil
import subprocess
from functools import partial

import duckdb

import namzu_store
from benchmarks.data import COMMON, RARE
from benchmarks.measure import Row, agree, logs_in, medians, seconds

_COLUMNS = {
    "type": "VARCHAR",
    "sessionId": "VARCHAR",
    "turnId": "VARCHAR",
    "ts": "VARCHAR",
    "parent": "STRUCT(sessionId VARCHAR)",
    "usage": "STRUCT(totalTokens BIGINT)",
}
_DUCK = {
    "page": """SELECT sessionId FROM log GROUP BY 1 HAVING max(parent.sessionId) IS NULL
               ORDER BY max(ts) DESC, 1 DESC LIMIT 50""",
    "get": "SELECT count(*) FROM log WHERE sessionId = $id",
    "ancestry": """WITH RECURSIVE starts AS MATERIALIZED (
                       SELECT sessionId, parent FROM log WHERE type = 'session_started'),
                   line(id, n) AS (SELECT $id, 0 UNION ALL
                       SELECT parent.sessionId, n + 1 FROM line JOIN starts ON sessionId = id
                       WHERE parent IS NOT NULL)
                   SELECT id FROM line ORDER BY n DESC""",
    "drill": "SELECT sessionId FROM log WHERE parent.sessionId = $id ORDER BY 1",
    # Usage is a running total within a turn, and each call counts on its own day.
    "stats": """SELECT sum(tokens) FROM (
                    SELECT ts[:10] AS day, usage.totalTokens - lag(usage.totalTokens, 1, 0)
                        OVER (PARTITION BY turnId ORDER BY usage.totalTokens) AS tokens
                    FROM log WHERE type = 'token_usage_updated')
                GROUP BY day ORDER BY day""",
}


def _questions(store):
    """Each gives what DuckDB's query of that name gives, for a session in the middle of a tree."""
    query = "select parent_id as id from sessions order by depth desc, id limit 1"
    id = store.sql(query)[0]["id"] or store.sessions()[0].id
    return id, {
        "page": lambda: [session.id for session in store.sessions(50)],
        "get": lambda: [store.get(id).records],
        "ancestry": lambda: [session.id for session in store.ancestry(id)],
        "drill": lambda: sorted(child.id for child in store.drill(id).children),
        "stats": lambda: [row.tokens for row in store.stats("day")],
    }


def _page_by_scanning(home):
    roots = []
    for path in logs_in(home):
        with open(path, "rb") as file:
            lines = file.readlines()
        if "parent" not in (first := json.loads(lines[0])):
            roots.append((json.loads(lines[-1])["ts"], first["sessionId"]))
    return [id for _, id in sorted(roots, reverse=True)[:50]]


def queries(bench):
    home, duck = bench.home(), duckdb.connect()
    duck.execute(
        f"CREATE VIEW log AS FROM read_ndjson('{home}/projects/**/*.jsonl', columns = {_COLUMNS})"
    )
    with namzu_store.open(home) as store:
        id, questions = _questions(store)
        for name, ours in questions.items():

            def theirs(query=_DUCK[name]):
                return [
                    row[0]
                    for row in duck.execute(query, {"id": id} if "$id" in query else {}).fetchall()
                ]

            agree(ours(), theirs())
            (took,), (peer,) = medians(20 * bench.runs, ours), medians(bench.runs, theirs)
            label = "a page of 50" if name == "page" else f"`{name}`"
            yield Row(
                label, "DuckDB over the JSONL", took, peer, 1 / (30 if name == "stats" else 1000)
            )
            if name == "page":
                agree(ours(), _page_by_scanning(home))
                yield Row(
                    label,
                    "a scan of the files",
                    took,
                    seconds(lambda: _page_by_scanning(home)),
                    1 / 1000,
                )
        if bench.large:
            with namzu_store.open(bench.home(large=True)) as large:
                for name, ours in list(_questions(large)[1].items())[:4]:
                    label = "a page of 50" if name == "page" else f"`{name}`"
                    times = medians(200, ours, questions[name])
                    yield Row(f"{label}, ten times the sessions", "the smaller home", *times, 1.5)


def pages(bench):
    def page(store, share):
        (session,) = store.sessions()
        place = (
            {"before": session.records + 1}
            if share == 1
            else {"after": int(session.records * share)}
        )
        return lambda: list(store.transcript(session.id, limit=50, **place))

    with (
        namzu_store.open(bench.long_log()) as long,
        namzu_store.open(bench.log_of_a_megabyte()) as short,
    ):
        for where, share in (("start", 0), ("middle", 0.5), ("end", 1)):
            times = medians(20 * bench.runs, page(long, share), page(short, share))
            yield Row(
                f"`transcript`, 50 lines at the long log's {where}", "a 1 MB log", *times, 1.5
            )


_SEARCHES = (
    ("a rare word", RARE, 1 / 100),
    ("a very common word", COMMON, 1 / 3),
    ("a common prefix", "retur*", 1 / 3),
    ("a prefix of many words", "pr*", None),
)


def search(bench):
    home, ripgrep = bench.home(), shutil.which("rg")
    with namzu_store.open(home) as store:
        for label, text, target in _SEARCHES:
            (ours,), theirs = medians(5 * bench.runs, partial(store.search, text, 20)), None
            if ripgrep:
                # Its least work: name the files, and stop in each at the first match.
                word = ["-w", text] if text.isalpha() else [text.rstrip("*")]
                asked = [ripgrep, "-li", "--no-ignore", "-g", "*.jsonl", *word, home / "projects"]
                named = {line[-42:-6] for line in subprocess.check_output(asked, text=True).split()}
                found = {hit.session_id for hit in store.search(text, 20)}
                agree(found, named if text == RARE else named & found)
                run = partial(subprocess.run, asked, stdout=subprocess.DEVNULL)
                (theirs,) = medians(bench.runs, run)
            name = f"`search`, {label}, 20 snippets"
            yield Row(name, "ripgrep, naming files only", ours, theirs, target)
        if bench.large:
            with namzu_store.open(bench.home(large=True)) as large:
                for label, text, _ in _SEARCHES:
                    times = medians(15, *(partial(s.search, text, 20) for s in (large, store)))
                    name = f"`search`, {label}, ten times the sessions"
                    yield Row(name, "the smaller home", *times, 1.5)
