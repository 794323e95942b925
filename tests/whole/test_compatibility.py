"""What a release offered or stored must keep working. `tools/snapshot.py` records both."""

import asyncio
import json
import re
import shutil

import pytest

import namzu_store
from namzu_store.adapters.claude_agent import NamzuSessionStore
from namzu_store.adapters.langgraph import NamzuSaver
from namzu_store.adapters.openai_agents import NamzuSession
from namzu_store.format import facts
from tests import format_checker
from tools import snapshot

VERSIONS = sorted(folder for folder in snapshot.KEPT.iterdir() if folder.is_dir())


def test_nothing_was_taken_out_of_the_public_surface():
    listed, present = (
        set((snapshot.KEPT / "surface.txt").read_text().splitlines()),
        snapshot.surface(),
    )
    once_required = {re.sub(r" = .*\)$", ")", line) for line in present}
    assert sorted(listed - present - once_required) == []
    assert sorted(present - listed) == [], (
        "if these are meant to be public: python -m tools.snapshot"
    )


def holds(now, then):
    """Equal, but for columns and fields that were added since."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(any(holds(a, b) for a in now) for b in then)
    return now == then


@pytest.mark.parametrize("kept", VERSIONS, ids=lambda folder: folder.name)
def test_a_kept_home_opens_whole_and_can_be_written_to(kept, tmp_path):
    with namzu_store.open(shutil.copytree(kept / "home", tmp_path / "kept")) as store:
        now, then = snapshot.answers(store), json.loads((kept / "answers.json").read_text())
        assert [name for name in then if not holds(now[name], then[name])] == []
        assert now["messages"] == then["messages"] and store.verify() == []

        assert asyncio.run(NamzuSession("s", store).get_items()) == [
            {"role": "user", "content": "hi"}
        ]
        key = {"project_key": "p", "session_id": "s"}
        assert asyncio.run(NamzuSessionStore(store).load(key)) == [{"type": "tag", "tag": "hi"}]
        latest = NamzuSaver(store).get_tuple({"configurable": {"thread_id": "t"}})
        assert latest.checkpoint["channel_values"] == {"text": "a" * 600 + "hi"}
        assert latest.pending_writes == [("task", "text", "hi")]

        (cold,) = store.sessions(status="archived", children=True)
        store.archive.restore(cold.id, kept / "bundle.tar.gz")
        for session in store.sessions(None, children=True):
            with store.resume(session.id) as writer:
                writer.add_message("still writable")
    format_checker.check_home(tmp_path / "kept")


@pytest.mark.slow
@pytest.mark.parametrize("kept", VERSIONS[3:], ids=lambda folder: folder.name)
def test_a_kept_home_has_what_the_later_adapters_stored(kept, tmp_path):
    from namzu_store.adapters.google_adk import NamzuSessionService
    from namzu_store.adapters.pydantic_ai import NamzuConversationStore

    with namzu_store.open(shutil.copytree(kept / "home", tmp_path / "kept")) as store:
        (message,) = asyncio.run(NamzuConversationStore(store).load("p")).messages
        assert message.parts[0].content == "hi"
        name = {"app_name": "shop", "user_id": "u", "session_id": "g"}
        visit = asyncio.run(NamzuSessionService(store).get_session(**name))
        assert visit.state == {"step": 1, "user:size": 9, "app:open": True}
        assert [event.content.parts[0].text for event in visit.events] == ["hi"]


def test_the_newest_kept_home_has_every_kind_of_record():
    files = [
        file
        for file in (VERSIONS[-1] / "home").rglob("*")
        if file.suffix in (".jsonl", ".tombstone", ".annotations")
    ]
    records = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    assert {
        r["type"] for r in records
    } == format_checker.IN_TURN.keys() | format_checker.ANYWHERE.keys()
    assert {r["action"] for r in records if "action" in r} == {
        facts.ACTION_PREFIX + kind for kind in facts.SCHEMAS
    }
