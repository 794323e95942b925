"""The ADK session service: beside ADK's own, under crashes and workers, and in a living store."""

import asyncio
import copy
import random
import shutil
from datetime import UTC, datetime
from itertools import count

import pytest
from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event, EventActions
from google.adk.platform import time as adk_time
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

import namzu_store
from namzu_store import ExternalRef, aio
from namzu_store.adapters import Conversation, adk_shared
from namzu_store.adapters.google_adk import NamzuSessionService
from namzu_store.engine import saved
from tests.support import chat, contents, on_disk, output, python

ANN = {"app_name": "shop", "user_id": "ann"}
KEYS = "n", "user:n", "app:n"
VALUES = [
    None, True, 0.1 + 0.2, 2**70, "", "naïve \u2028 🙂", [1, [None]], {"a": {"b": None}}, {},
    b"\xff\x00", datetime(2025, 1, 2, tzinfo=UTC), (1, 2), types.Part(text="a model"), "x" * 900,
]  # fmt: skip
PARTS = [
    {"text": "hello"},
    {"text": "hmm", "thought": True, "thought_signature": b"\xff\xfe"},
    {"inline_data": {"mime_type": "image/png", "data": b"\xfb\xff"}},
    {"file_data": {"file_uri": "file:///a"}},
    {"function_call": {"id": "c", "name": "f", "args": {"a": None, "b": [1.5]}}},
    {"function_call": {}},
    {"function_response": {"id": "c", "name": "f", "response": {"error": "no"}}},
    {"function_response": {"name": "f"}},
    {"executable_code": {"code": "1"}},
    {},
]


class Blocking:
    """A service's calls, for one user and by default one session."""

    def __init__(self, store):
        self.service = NamzuSessionService(store)

    def create(self, session_id="c1", **state):
        return asyncio.run(self.service.create_session(**ANN, session_id=session_id, state=state))

    def get(self, session_id="c1", **config):
        config = GetSessionConfig(**config)
        return asyncio.run(self.service.get_session(**ANN, session_id=session_id, config=config))

    def append(self, session, text="hello", **state):
        event = Event(
            author="user", content={"role": "user", "parts": [{"text": text}]}, state=state
        )
        return asyncio.run(self.service.append_event(session, event))

    def listed(self):
        return asyncio.run(self.service.list_sessions(**ANN)).sessions


@pytest.fixture
def adk(store):
    return Blocking(store)


def some_state(rng):
    keys = [f"{scope}{key}" for scope in ("", "user:", "app:", "temp:") for key in ("a", "b.c")]
    return {key: rng.choice(VALUES) for key in rng.sample(keys, rng.choice((0, 0, 1, 3)))}


def some_event(rng, now):
    def rarely(value):
        return value if rng.random() < 0.12 else None

    summary = {"start_timestamp": now - 30, "end_timestamp": now - 5}
    summary["compacted_content"] = {"role": "model", "parts": [{"text": "so far"}]}
    parts = rng.sample(PARTS, rng.randrange(4))
    return Event(
        author=rng.choice(("user", "clerk")),
        invocation_id=rng.choice("xyz"),
        timestamp=now - rng.choice((0, 0, 0, 1, 20.5)),
        content={"role": rng.choice(("user", "model")), "parts": parts} if parts else None,
        partial=rarely(True),
        error_code=rarely("E"),
        output=rarely({"a": None}),
        long_running_tool_ids=rng.choice((None, {"c"})),
        usage_metadata=rarely({"prompt_token_count": 5}),
        actions=EventActions(
            state_delta=some_state(rng),
            rewind_before_invocation_id=rarely(rng.choice("xyz")),
            compaction=rarely(summary),
        ),
    )


async def outcome(call):
    try:
        return await call
    except (AlreadyExistsError, SessionNotFoundError, StaleSessionError) as error:
        return type(error)


async def compare(services, rng, clock):
    held = []
    for _ in range(120):
        clock[0] += rng.choice((0, 1, 2.25))
        user = {"app_name": rng.choice("aaab"), "user_id": rng.choice(("u", "u", 'u", "v'))}
        name = user | {"session_id": rng.choice(("s", " s ", "t/é"))}
        if held and rng.random() < 0.6:
            pair = rng.choice(held[-3:])
            events = [some_event(rng, clock[0]) for _ in range(rng.choice((1, 1, 3)))]
            both = zip(services, pair, strict=True)
            ours, theirs = [
                await outcome(s.append_events(o, copy.deepcopy(events))) for s, o in both
            ]
            assert (ours, pair[0]) == (theirs, pair[1])
            continue
        config = GetSessionConfig(
            num_recent_events=rng.choice((None, 0, 1, 4)),
            after_timestamp=rng.choice((None, clock[0] - rng.randrange(30))),
        )
        calls = [
            ("create_session", name | {"state": some_state(rng)}),
            ("get_session", name | {"config": rng.choice((None, config, config))}),
            ("list_sessions", user | rng.choice(({}, {"user_id": None}))),
            ("get_user_state", user),
            ("delete_session", name),
        ]
        [(method, given)] = rng.choices(calls, (4, 10, 2, 1, 1))
        ours, theirs = [await outcome(getattr(one, method)(**given)) for one in services]
        assert ours == theirs
        held += [(ours, theirs)] if hasattr(ours, "events") else []


@pytest.mark.parametrize("seed", range(3))
def test_random_calls_give_what_adks_sqlite_service_gives(store, tmp_path, seed):
    clock = [1.7e9]
    adk_time.set_time_provider(lambda: clock[0])
    try:
        services = NamzuSessionService(store), SqliteSessionService(str(tmp_path / "peer.sqlite"))
        asyncio.run(compare(services, random.Random(seed), clock))
    finally:
        adk_time.reset_time_provider()


START = """
import asyncio
from google.adk.errors import StaleSessionError
from google.adk.events import Event
from namzu_store.adapters.google_adk import NamzuSessionService
service, ann = NamzuSessionService(store), {"app_name": "shop", "user_id": "ann"}

async def add_one(session_id, keys):
    session = await service.get_session(**ann, session_id=session_id)
    state = dict.fromkeys(keys, session.state["n"] + 1)
    await service.append_event(session, Event(author="user", message="more", state=state))
"""

KILLED_AT_EACH_SYNC = """
import itertools, shutil, signal
store.close()
for fatal in itertools.count():
    shutil.copytree(sys.argv[1], home := f"{sys.argv[2]}/{fatal}")
    if not (child := os.fork()):
        syncs = itertools.count()
        os.fsync = os.fdatasync = lambda _: next(syncs) == fatal and os.kill(os.getpid(), 9)
        service = NamzuSessionService(namzu_store.open(home))
        asyncio.run(add_one("c1", ["n", "user:n", "app:n"]))
        os._exit(0)
    if os.waitpid(child, 0)[1] != signal.SIGKILL:
        break
"""


@pytest.mark.slow
def test_a_kill_leaves_an_event_with_all_three_states_or_with_none(adk, home, tmp_path):
    adk.create(**dict.fromkeys(KEYS, 0)), adk.create("other")
    output(python(START + KILLED_AT_EACH_SYNC, home, tmp_path / "killed"))
    seen = []
    for number in range(len(list((tmp_path / "killed").iterdir()))):
        with namzu_store.open(tmp_path / f"killed/{number}") as store:
            after = Blocking(store)
            shared, session = after.get("other").state, after.get()
            seen.append(done := len(session.events))
            assert shared == dict.fromkeys(KEYS[1:], done)
            assert session.state == dict.fromkeys(KEYS, done)
            after.append(session, **dict.fromkeys(KEYS, 7))
            assert after.get().state == dict.fromkeys(KEYS, 7)
    assert seen == sorted(seen) and seen.count(0) >= 2 and seen.count(1) >= 3


@pytest.mark.slow
def test_of_two_workers_the_stale_one_changes_nothing(adk, home):
    code = """
async def work(me):
    print("ready"), sys.stdin.readline()
    for session_id in ["c1", me] * 15:
        keys = ["n", "user:n", "app:n"] if session_id == "c1" else ["n", f"app:{me}"]
        while True:
            try:
                await add_one(session_id, keys)
                break
            except StaleSessionError:
                pass
asyncio.run(work(sys.argv[2]))
"""
    for session_id in ("c1", "a", "b"):
        adk.create(session_id, n=0)
    workers = [python(START + code, home, me, stdin=-1) for me in "ab"]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 2
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert [output(worker) for worker in workers] == ["", ""]
    assert adk.get().state == dict.fromkeys(KEYS, 30) | {"app:a": 15, "app:b": 15}
    assert [event.actions.state_delta["n"] for event in adk.get().events] == list(range(1, 31))


def stop_at_write(monkeypatch, fatal):
    """Stops a call before one of its writes, as the end of its process would."""
    write, writes = Conversation.write, count()

    def stopping(conversation, plan):
        if next(writes) >= fatal:
            raise SystemError
        return write(conversation, plan)

    monkeypatch.setattr(Conversation, "write", stopping)


@pytest.mark.parametrize("fatal", range(5))
def test_a_creation_that_stops_is_whole_or_absent_and_no_later_write_is_undone(
    adk, monkeypatch, fatal
):
    other = adk.create("other")
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_at_write(patch, fatal)
        adk.create(**dict.fromkeys(KEYS, 1))
    adk.append(other, **{"app:n": 2})
    is_stored = adk.get() is not None
    asyncio.run(adk.service.delete_session(**ANN, session_id="c1"))
    assert is_stored == (fatal > 2)
    assert adk.get("other").state == {"app:n": 2} | ({"user:n": 1} if is_stored else {})


def test_an_offer_that_is_too_old_is_refused_or_dropped(adk, store, monkeypatch):
    session = adk.create()
    monkeypatch.setattr(adk_shared, "_OFFER_SECONDS", -1)
    with pytest.raises(TimeoutError, match="nothing was stored"):
        adk.append(session, **{"app:n": 1})
    with monkeypatch.context() as patch, pytest.raises(SystemError):
        stop_at_write(patch, 1)
        adk.append(session, **{"app:n": 1})
    assert (adk.get().state, adk.get().events) == ({}, [])
    [state] = Conversation.all(store, "google-adk:state")
    assert next(state.saved()).value["open"] == []


def test_a_call_reads_no_more_of_a_long_history(adk, monkeypatch):
    session, reads, value_of = adk.create(), [], saved.value_of
    monkeypatch.setattr(saved, "value_of", lambda *given: reads.append(1) or value_of(*given))
    costs = []
    for n in range(30):
        reads.clear()
        adk.append(session, **dict.fromkeys(KEYS, n))
        assert adk.get(num_recent_events=2).state == adk.listed()[0].state == dict.fromkeys(KEYS, n)
        costs.append(len(reads))
    assert max(costs[20:]) <= max(costs[:10]) + 2


@pytest.mark.parametrize("delete", [True, False])
def test_retention_leaves_app_and_user_state_and_does_not_count_them(adk, store, tmp_path, delete):
    adk.create("old", **dict.fromkeys(KEYS, 1))
    adk.append(adk.create())
    how = {"delete": True} if delete else {"folder": tmp_path / "cold"}
    assert len(store.archive.retain(keep_per_project=1, **how)) == 1
    assert adk.get().state == {"user:n": 1, "app:n": 1}
    assert len(store.sessions(agent="google-adk:state")) == 2


def test_a_cold_session_is_listed_as_it_is_and_comes_back_on_use(adk, store, tmp_path):
    adk.append(session := adk.create(**dict.fromkeys(KEYS, 1)))
    adk.append(adk.create("later"))
    store.archive.put("c1", tmp_path / "cold")
    shutil.move(tmp_path / "cold", tmp_path / "away")
    listed = [(one.id, one.state) for one in adk.listed()]
    assert listed == [(key, {"user:n": 1, "app:n": 1}) for key in ("c1", "later")]
    shutil.move(tmp_path / "away", tmp_path / "cold")
    assert adk.get() == session and store.get("c1").bundle is None


def test_a_damaged_session_is_listed_and_raises_when_it_is_read(reader):
    adk = Blocking(reader)
    adk.append(adk.create(n=1), "hello"), adk.create("sound", n=2)
    log = reader.files("c1").log
    log.write_bytes(log.read_bytes()[:-30] + b"\n" + log.read_bytes()[-29:])
    assert {one.id: one.state for one in adk.listed()} == {"c1": {}, "sound": {"n": 2}}
    with pytest.raises(namzu_store.DamagedDataError):
        adk.get()


def test_a_task_that_is_cancelled_in_an_append_can_still_append(adk):
    async def main():
        appending = asyncio.create_task(adk.service.append_event(session, Event(state={"n": 1})))
        await asyncio.sleep(0)
        appending.cancel()
        with pytest.raises(asyncio.CancelledError):
            await appending
        await adk.service.append_event(session, Event())

    session = adk.create()
    asyncio.run(main())
    assert adk.get() == session and len(session.events) == 2


def test_a_session_that_is_given_the_reference_becomes_adks(adk, store):
    with store.resume(ours := chat(store)) as writer:
        writer.add_ref(ExternalRef("google-adk", '["shop", "ann", "c1"]'))
    adk.append(adk.create(), "more")
    assert contents(store.messages(ours)) == ["hello", "hi", "more"]
    assert [session.id for session in adk.listed()] == ["c1"] and len(store.sessions()) == 1


def test_a_session_may_have_the_name_of_its_user(adk, store):
    adk.append(adk.create("ann", **{"user:n": 1}))
    assert store.get("ann").title == "hello"


def test_redaction_reaches_events_and_all_states(adk, store, home):
    key = "zq7Wx9kLmP2vRt5yBn8cHd3f"
    session = adk.create(**dict.fromkeys(KEYS, key))
    for _ in range(3):
        adk.append(session, f"use {key}", **{f"{name}2": [key] for name in KEYS})
    store.redact(key)
    expected = session.model_dump_json().replace(key, "[redacted]")
    assert adk.get() == session.model_validate_json(expected) and on_disk(home, key) == []
    adk.append(session, "on we go")


def test_tasks_share_an_aio_store_and_one_apps_state(home):
    async def main():
        async with aio.open(home) as store:
            service = NamzuSessionService(store.for_tenant("acme"))
            states = [{f"app:{n}": n} for n in range(12)]
            made = await asyncio.gather(*(service.create_session(**ANN, state=s) for s in states))
            return await service.get_session(**ANN, session_id=made[0].id)

    assert asyncio.run(main()).state == {f"app:{n}": n for n in range(12)}


def test_a_batch_goes_through_a_subclasss_own_append_event(store):
    class Signing(NamzuSessionService):
        async def append_event(self, session, event):
            return await super().append_event(session, event.model_copy(update={"author": "me"}))

    adk = Blocking(store)
    asyncio.run(Signing(store).append_events(adk.create(), [Event(), Event()]))
    assert [event.author for event in adk.get().events] == ["me", "me"]
