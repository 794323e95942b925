"""The request that a chat service answers all day, beside the same on plain SQLite."""

import json
import multiprocessing
import os
import random
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import apsw

import namzu_store
from benchmarks.data import Author
from benchmarks.measure import Row, agree, medians, seconds
from namzu_store import ExternalRef

_CHATS_A_TENANT = 100
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE chats (id INTEGER PRIMARY KEY, tenant, ref, title, updated_at, UNIQUE (tenant, ref));
CREATE INDEX listed ON chats (tenant, updated_at);
CREATE TABLE messages (id INTEGER PRIMARY KEY, chat, body);
CREATE INDEX of_chat ON messages (chat, id);
CREATE VIRTUAL TABLE words USING fts5 (text, content = '');
"""


def request(view, ref, prompt, answer):
    with view.get_or_create(ExternalRef("web", ref), "/chats", wait=60) as session:
        session.add_message(prompt)
        session.add_message(answer)
    return view.messages(session.id, last=20), [chat.title for chat in view.sessions(50)]


def plain_request(db, tenant, ref, prompt, answer):
    """As with us, each message is on disk before the next is written."""
    chat = db.execute("SELECT id FROM chats WHERE tenant = ? AND ref = ?", (tenant, ref)).get
    if chat is None:
        db.execute("INSERT INTO chats VALUES (NULL, ?, ?, ?, 0)", (tenant, ref, prompt["content"]))
        chat = db.last_insert_rowid()
    for message in (prompt, answer):
        with db:
            db.execute("INSERT INTO messages VALUES (NULL, ?, ?)", (chat, json.dumps(message)))
            id, text = db.last_insert_rowid(), message["content"]
            db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (id, text))
            db.execute("UPDATE chats SET updated_at = ? WHERE id = ?", (time.time(), chat))
    last = db.execute("SELECT body FROM messages WHERE chat = ? ORDER BY id DESC LIMIT 20", (chat,))
    context = [json.loads(body) for (body,) in last][::-1]
    page = "SELECT * FROM chats WHERE tenant = ? ORDER BY updated_at DESC LIMIT 50"
    return context, [row[3] for row in db.execute(page, (tenant,))]


def traffic(seed, chats):
    """Every tenth request starts a chat. The others go to any of the tenant's `chats`."""
    author, choose = Author(seed), random.Random(seed).choice
    while True:
        for number in range(10):
            if number == 0:
                chats.append(author.id())
            prompt = {"role": "user", "content": author.prose(120)}
            answer = {"role": "assistant", "content": author.prose(320)}
            yield choose(chats) if number else chats[-1], prompt, answer


def chat(bench):
    for tenant in (None, "acme"):
        folder = bench.scratch()
        db = apsw.Connection(str(folder / "peer.sqlite"))
        db.execute(_SCHEMA).fetchall()
        with namzu_store.open(folder / "home") as store:
            view = store.for_tenant(tenant) if tenant else store
            for_us, for_them = traffic(1, []), traffic(1, [])

            def ours(view=view, requests=for_us):
                return [request(view, *next(requests)) for _ in range(10)]

            def theirs(db=db, tenant=tenant or "", requests=for_them):
                return [plain_request(db, tenant, *next(requests)) for _ in range(10)]

            for _ in range(3 if bench.tiny else 100):
                (context, page), (plain_context, plain_page) = ours()[-1], theirs()[-1]
                agree((context, len(page)), (plain_context, len(plain_page)))
            times = [ten / 10 for ten in medians(20 * bench.runs, ours, theirs)]
        who = "a tenant's" if tenant else "the owner's"
        yield Row(f"a chat request, {who}", "plain SQLite with FTS5", *times, 2)


def _fill(home, tenant):
    requests = traffic(tenant, [])
    with namzu_store.open(home, durability="process") as store:
        view = store.for_tenant(str(tenant))
        for number in range(_CHATS_A_TENANT):
            with view.create_session("/chats", ref=ExternalRef("web", str(number))) as session:
                for message in next(requests)[1:]:
                    session.add_message(message)


def tenants(home, count):
    with ProcessPoolExecutor() as pool:
        list(pool.map(_fill, [home] * count, range(count)))


@cache
def _store(home):
    """A worker's own, with its first scan behind it."""
    store = namzu_store.open(home)
    store.sessions()
    return store


def _serve(home, tenants, count, together):
    store, chats = _store(home), [str(number) for number in range(_CHATS_A_TENANT)]
    requests, rng = traffic(os.urandom(8), chats), random.Random()

    def serve():
        for _ in range(count):
            request(store.for_tenant(str(rng.randrange(tenants))), *next(requests))
            del chats[_CHATS_A_TENANT:]  # the new one is only this tenant's

    together.wait()
    return seconds(serve) / count


def crowd(bench):
    few, many = (1, 2) if bench.tiny else (10, 1000 if bench.large else 100)
    tenants(small := bench.scratch(), few)
    homes = {many: bench.made(tenants, many), few: small}
    for home in homes.values():
        with namzu_store.open(home) as store:
            store.sync()
    os.sync()
    times = {count: [] for count in homes}
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(4) as pool:
        together, requests = manager.Barrier(4), 10 if bench.tiny else 200
        for _ in range(1 + 2 * bench.runs):
            for count, home in homes.items():
                jobs = [pool.submit(_serve, home, count, requests, together) for _ in range(4)]
                times[count].append(statistics.mean(job.result() for job in jobs))
    yield Row(
        f"a chat request from four processes, among {many * _CHATS_A_TENANT:,} sessions",
        f"among {few * _CHATS_A_TENANT:,}",
        *(statistics.median(rounds[1:]) for rounds in times.values()),
        1.3,
    )
