import asyncio
import itertools

from claude_agent_sdk import (
    get_session_messages_from_store,
    list_sessions_from_store,
    project_key_for_directory,
)
from claude_agent_sdk.testing import run_session_store_conformance

from namzu_store.adapters.claude_agent import NamzuSessionStore
from tests.support import on_disk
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
