"""The example service under two uvicorn workers. Each has a port, so that a test can choose."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

import pytest

from tests.support import ROOT, on_disk

pytestmark = pytest.mark.slow

LONG = "word " * 20_000  # its answer outlasts any test


class Worker:
    def __init__(self, port):
        self.port = port

    @contextmanager
    def open(self, request, text=None, tenant="acme"):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            headers = {"X-Tenant": tenant, "Content-Type": "application/json"}
            connection.request(*request.split(), text and json.dumps({"text": text}), headers)
            with connection.getresponse() as response:
                yield response

    def __call__(self, request, text=None, tenant="acme", status=200):
        with self.open(request, text, tenant) as response:
            body = response.read().decode()
        assert response.status == status, body
        return json.loads(body) if "json" in response.headers["content-type"] else body


@pytest.fixture
def workers(store, monkeypatch):
    monkeypatch.setenv("NAMZU_HOME", store.home)
    with ExitStack() as stack:
        started = []
        for _ in range(2):
            with socket.create_server(("127.0.0.1", 0)) as listening:
                fd, port = listening.fileno(), listening.getsockname()[1]
                command = [sys.executable, "-m", "uvicorn", "examples.chat_service:app"]
                command += ["--fd", str(fd), "--log-level", "warning"]
                process = stack.enter_context(subprocess.Popen(command, cwd=ROOT, pass_fds=[fd]))
            stack.callback(process.terminate)
            started.append(Worker(port))
        yield started


def chat(worker, *texts, tenant="acme", plan="free"):
    id = worker(f"POST /chats?plan={plan}", tenant=tenant)["id"]
    for text in texts:
        worker(f"POST /chats/{id}/messages", text, tenant)
    return id


def test_workers_agree_and_tenants_never_meet(store, workers):
    a, b = workers
    assert b("GET /chats") == b("GET /bill") == []
    first, second = chat(a, "a walrus", plan="pro"), chat(a, "a heron")
    assert [row["id"] for row in b("GET /chats")] == [second, first]
    assert [row["title"] for row in b("GET /chats?plan=pro")] == ["a walrus"]
    assert {hit["session_id"] for hit in b("GET /search?q=walrus")} == {first}
    assert [row["tokens"] for row in b("GET /bill")] == [10]

    assert b("GET /chats", tenant="globex") == b("GET /search?q=walrus", tenant="globex") == []
    unknown = b(f"DELETE /chats/{first[-1]}", status=404)
    assert b(f"DELETE /chats/{first}", tenant="globex", status=404) == unknown

    with ThreadPoolExecutor(8) as pool:
        say = f"POST /chats/{second}/messages"
        assert len(list(pool.map(lambda n: workers[n % 2](say, f"at once {n}"), range(8)))) == 8
    assert [turn.status for turn in store.turns(second)] == ["completed"] * 9

    prompt = b(f"GET /chats/{first}")[0]["message_id"]
    b(f"POST /chats/{first}/messages?instead_of={second}", "no such message", status=404)
    assert b(f"POST /chats/{first}/messages?instead_of={prompt}", "a seal") == "You said: a seal "
    said = [(e["text"], e["abandoned"]) for e in a(f"GET /chats/{first}") if e["kind"] == "prompt"]
    assert said == [("a walrus", True), ("a seal", False)]
    assert a("GET /chats")[0]["title"] == "a walrus"


def test_a_stream_is_refused_before_it_begins(store, workers, tmp_path):
    id = chat(a := workers[0], "hello")
    a(f"GET /chats/{id}/events?after=-1", status=400)
    store.archive.put(id, tmp_path / "cold")
    a(f"GET /chats/{id}/events", status=409)


def test_clients_that_leave_and_a_chat_that_is_busy_stall_nobody(store, workers):
    a, b = workers
    busy = chat(a, "hello")
    for _ in range(60):
        with b.open(f"GET /chats/{busy}/events") as events:
            assert b"hello" in events.readline()
    answer = b(f"GET /chats/{busy}")[1]
    with (
        ThreadPoolExecutor(40) as pool,
        b.open(f"GET /chats/{busy}/events?after={answer['seq']}") as events,
    ):
        with a.open(f"POST /chats/{busy}/messages", LONG) as running:
            assert running.read(4) == b"You " and b"word word" in events.readline()
            waiters = [pool.submit(b, f"POST /chats/{busy}/messages", "me too") for _ in range(40)]
            newer = chat(b, "still served")
            b(f"PUT /chats/{busy}/messages/{answer['message_id']}/thumbs/up")
            listed = [(row["id"], row["status"]) for row in b("GET /chats")]
            assert listed == [(newer, "idle"), (busy, "active")]
        assert {waiter.result() for waiter in waiters} == {"You said: me too "}
    assert [turn.status for turn in store.turns(busy)][:3] == [
        "completed",
        "cancelled",
        "completed",
    ]
    assert [note.value for note in store.annotations(busy)] == ["up"]


def test_what_is_erased_is_gone_for_both_workers(home, workers):
    a, b = workers
    key = f"sk-leaked{time.time_ns()}"
    leaky, other = chat(a, f"my key is {key}"), chat(b, "hello", tenant="globex")
    assert a(f"GET /search?q={key}") and on_disk(home, key)
    with a.open(f"GET /chats/{leaky}/events") as events:
        assert key.encode() in events.readline()
        b("POST /redactions", key)
        assert a(f"GET /search?q={key}") == [] and not on_disk(home, key)
        assert a(f"POST /chats/{leaky}/messages", "go on") == "You said: go on "
        assert any(b"You said: go on" in line for line in events)
        assert b("POST /redactions", "gpt-4o", status=409) == {"error": "NotErasedError"}
        a("DELETE /account")
        events.read()  # it ends, and is not broken off
    assert b("GET /chats") == b("GET /bill") == []
    assert not on_disk(home, "acme") and not on_disk(home, leaky)
    assert [row["id"] for row in a("GET /chats", tenant="globex")] == [other]
