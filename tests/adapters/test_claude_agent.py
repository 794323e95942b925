import asyncio
import itertools

import pytest
from claude_agent_sdk import (
    fork_session_via_store,
    get_session_messages_from_store,
    list_sessions_from_store,
    project_key_for_directory,
)
from claude_agent_sdk.testing import run_session_store_conformance

from namzu_store.adapters.claude_agent import NamzuSessionStore
from tests.support import contents, on_disk
from tests.transcripts import Claude


def test_the_sdks_conformance_suite_with_nothing_skipped(store):
    tenants = itertools.count()
    assert {"list_sessions", "list_session_summaries", "delete", "list_subkeys"} <= vars(
        NamzuSessionStore
    ).keys()
    asyncio.run(
        run_session_store_conformance(
            lambda: NamzuSessionStore(store.for_tenant(str(next(tenants))))
        )
    )


def test_transcripts_are_readable_sessions_and_retries_add_nothing(store, home):
    main, helper = Claude().turn("zebrafish").turn("two"), Claude().turn("helper zebrafish")
    key, adapter = (
        {"project_key": project_key_for_directory("/shop"), "session_id": main.id},
        NamzuSessionStore(store),
    )

    async def scenario():
        await adapter.append(key | {"subpath": "subagents/agent-1"}, helper.lines)
        assert await adapter.load(key) is None
        for line in main.lines:
            await adapter.append(key, [line])
            await adapter.append(key, [line])
        assert await adapter.load(key) == main.lines
        assert [s.first_prompt for s in await list_sessions_from_store(adapter, "/shop")] == [
            "zebrafish"
        ]
        assert len(await get_session_messages_from_store(adapter, main.id, "/shop")) == len(
            main.lines
        )
        (s,) = store.sessions()
        assert (s.cwd, s.title, s.turns, s.tool_calls, s.tokens, s.model) == (
            "/shop",
            "zebrafish",
            2,
            2,
            400,
            "m",
        )
        assert store.tree(s.id)[0].total_tokens == 600
        await adapter.delete(key)

    asyncio.run(scenario())
    assert on_disk(home, "zebrafish") == []


def append(store, transcript, *batches):
    key = {"project_key": "shop", "session_id": transcript.id}
    for batch in batches:
        asyncio.run(NamzuSessionStore(store).append(key, batch))
    (session,) = store.sessions()
    return session


def test_history_that_is_replayed_much_later_adds_nothing(store):
    t = Claude().turn("one").turn("two").turn("three")
    titles = [[{"type": "ai-title", "aiTitle": "Its"}]] * 5
    session = append(store, t, *([line] for line in t.lines), *titles, t.lines[:5], t.lines[-1:])
    assert (session.turns, session.messages, session.tokens) == (3, 15, 600)


def test_an_advisors_tokens_count_on_its_own_model(store):
    t = Claude().turn("one")
    advice = {"type": "advisor_message", "model": "wise", "input_tokens": 7}
    t.lines[-1]["message"]["usage"]["iterations"] = [advice]
    append(store, t, t.lines)
    assert {row.key: row.tokens for row in store.stats("model")} == {"m": 200, "wise": 7}


def test_a_call_that_the_api_refused_was_free(store):
    t = Claude()
    (
        t.user("one"),
        t.add("assistant", {"role": "assistant", "model": "<synthetic>", "content": "429"}),
    )
    asyncio.run(NamzuSessionStore(store).append({"project_key": "p", "session_id": t.id}, t.lines))
    assert [(row.estimated_cost, row.turns_without_usage) for row in store.stats()] == [(0, 0)]


def put(store, transcript, lines=None):
    key = {"project_key": project_key_for_directory("/shop"), "session_id": transcript.id}
    asyncio.run(NamzuSessionStore(store).append(key, transcript.lines if lines is None else lines))


def totals(store):
    return [(row.turns, row.tool_calls, row.tokens) for row in store.stats("agent")]


def test_lines_with_no_time_are_not_stored_twice_either(store):
    t = Claude().turn("one").turn("two").turn("three")
    lines = [
        {name: value for name, value in line.items() if name != "timestamp"} for line in t.lines
    ]
    assert append(store, t, *([line] for line in lines), lines[:3]).messages == 15


def test_a_forks_copy_is_not_paid_again_whether_it_is_marked_or_not(store):
    put(store, source := Claude().turn("one").turn("two"))
    asyncio.run(fork_session_via_store(NamzuSessionStore(store), source.id, "/shop"))
    assert totals(store) == [(2, 2, 400)]
    fork = source.fork().turn("three")
    for lines in (fork.lines[:3], fork.lines[3:]):
        put(store, fork, lines)
    assert totals(store) == [(3, 3, 600)] and store.get(fork.id).messages == 15


def test_a_models_title_never_replaces_a_persons(store):
    t = Claude().turn("one")
    its, mine = (
        {"type": "ai-title", "aiTitle": "Its"},
        {"type": "custom-title", "customTitle": "Mine"},
    )
    assert append(store, t, t.lines, [its]).title == "Its"
    assert append(store, t, [mine], [its | {"aiTitle": "Another"}]).title == "Mine"


def test_an_error_of_the_api_fails_the_turn_and_an_interruption_cancels_it(store):
    t = Claude()
    t.user("one")
    notice = {"role": "assistant", "model": "<synthetic>", "content": "API Error: 400"}
    t.add("assistant", notice, isApiErrorMessage=True)
    assert append(store, t, t.lines).status == "failed"
    t.user("two"), t.user([{"type": "text", "text": "[Request interrupted by user]"}])
    append(store, t, t.lines)
    assert [turn.status for turn in store.turns(t.id)] == ["failed", "cancelled"]


@pytest.mark.parametrize("size", [1, 100])
def test_the_context_follows_going_back_and_compacting(store, size):
    def said():
        for start in range(0, len(t.lines), size):
            put(store, t, t.lines[start : start + size])
        return [text for text in contents(store.messages(t.id)) if isinstance(text, str)]

    t = Claude().turn("one")
    first = t.tip
    second, t.tip = t.turn("two").tip, first
    t.turn("three").tip = second
    kept = t.turn("four").tip
    assert said()[::3] == ["one", "two", "four"]
    preserved = {"preservedMessages": {"uuids": [kept]}}
    t.add("system", None, subtype="compact_boundary", parentUuid=None, compactMetadata=preserved)
    t.user("In short", isCompactSummary=True)
    t.turn("five")
    assert said()[:3] == ["In short", "answer to four", "five"]
    assert totals(store) == [(5, 5, 1000)]


def test_a_cold_session_is_listed_by_its_title_and_restored_when_it_is_loaded(store, tmp_path):
    put(store, t := Claude().turn("one"))
    store.archive.put(t.id, tmp_path / "cold")
    adapter = NamzuSessionStore(store)
    assert [s.summary for s in asyncio.run(list_sessions_from_store(adapter, "/shop"))] == ["one"]
    assert store.get(t.id).status == "archived"
    assert len(asyncio.run(get_session_messages_from_store(adapter, t.id, "/shop"))) == 5
