"""The adapters, beside each framework's own SQLite store. Both sync every write."""

import asyncio
import sqlite3
from functools import partial

from agents import SQLiteSession
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver

import namzu_store
from benchmarks.data import Author
from benchmarks.measure import Row, agree, forget_what_was_read, medians
from namzu_store.adapters.claude_agent import NamzuSessionStore
from namzu_store.adapters.langgraph import NamzuSaver
from namzu_store.adapters.openai_agents import NamzuSession

_THREAD = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}


def _at_lengths(bench, *steps):
    """Yields at each length, once every store has taken that many steps."""
    done = 0
    for length in (100, 10_000) if bench.large else (5, 20):
        for _ in range(length - done):
            for step in steps:
                step()
        done = length
        yield f"{length:,} steps"


def openai_agents(bench):
    """A service makes a session object for each request, so each call is timed in a new one too."""
    folder, author = bench.scratch(), Author(1)
    with namzu_store.open(folder / "home") as store, asyncio.Runner() as loop:
        makers = partial(NamzuSession, "s", store), partial(SQLiteSession, "s", folder / "peer")
        kept = [make() for make in makers]
        items = [
            {"role": "user", "content": author.prose(120)},
            {"role": "assistant", "content": author.prose(320)},
        ]
        work = {
            "append": lambda session: loop.run(session.add_items(items)),
            "last 20 items": lambda session: loop.run(session.get_items(20)),
        }

        def in_a_new_one(action, make):
            forget_what_was_read()
            action(session := make())
            getattr(session, "close", bool)()

        for length in _at_lengths(bench, *(partial(work["append"], one) for one in kept)):
            agree(*map(work["last 20 items"], kept))
            for name, action in work.items():
                for where, both in (
                    ("", [partial(action, session) for session in kept]),
                    (" in a new session", [partial(in_a_new_one, action, m) for m in makers]),
                ):
                    times = medians(10 * bench.runs, *both)
                    label = f"OpenAI Agents: {name}{where}, {length}"
                    yield Row(label, "its `SQLiteSession`", *times, 1.25)


class _Graph:
    """Saves a checkpoint a step, with a list of messages that may be kept to a window."""

    def __init__(self, saver, window):
        self.saver, self.window, self.config, self.messages, self.steps = (
            saver,
            window,
            _THREAD,
            [],
            0,
        )
        self.author = Author(2)

    def step(self):
        self.steps += 1
        self.messages = [*self.messages, AIMessage(self.author.prose(200), id=str(self.steps))][
            -self.window :
        ]
        checkpoint = empty_checkpoint() | {"channel_values": {"messages": self.messages}}
        self.config = self.saver.put(self.config, checkpoint, {"step": self.steps}, {})

    def load(self):
        return self.saver.get_tuple(_THREAD).checkpoint["channel_values"]


def _savers(store, folder, window):
    theirs = SqliteSaver(sqlite3.connect(folder / "peer.sqlite", check_same_thread=False))
    return _Graph(NamzuSaver(store), window), _Graph(theirs, window)


def _megabytes(files):
    return sum(file.stat().st_size for file in files) / 1e6


def langgraph(bench):
    folder = bench.scratch()
    with namzu_store.open(folder / "home") as store:
        ours, theirs = _savers(store, folder, 20)

        def load_with_no_cache():
            forget_what_was_read()
            return NamzuSaver(store).get_tuple(_THREAD).checkpoint["channel_values"]

        for length in _at_lengths(bench, ours.step, theirs.step):
            agree(load_with_no_cache(), ours.load(), theirs.load())
            for work, action, peer in (
                ("save 20 messages", ours.step, theirs.step),
                ("latest checkpoint", ours.load, theirs.load),
                ("latest checkpoint in a new saver", load_with_no_cache, theirs.load),
            ):
                yield Row(
                    f"LangGraph: {work}, {length}",
                    "its `SqliteSaver`",
                    *medians(10 * bench.runs, action, peer),
                    1.25,
                )
    folder, messages = bench.scratch(), 500 if bench.large else 10
    with namzu_store.open(folder / "home") as store:
        graphs = _savers(store, folder, 10**9)
        for count in (messages, 2 * messages):
            for graph in graphs * messages:
                graph.step()
            sizes = _megabytes(folder.glob("home/**/*.jsonl")), _megabytes(folder.glob("peer.*"))
            yield Row(
                f"LangGraph: a thread of {count:,} messages on disk",
                "its `SqliteSaver`",
                *sizes,
                None,
                "MB",
            )


def claude_agent(bench):
    """It has no SQLite store of its own, so a long transcript stands beside a short one."""
    author = Author(3)
    with namzu_store.open(bench.scratch()) as store, asyncio.Runner() as loop:
        adapter = NamzuSessionStore(store)

        def append(session):
            entry = {"type": "user", "uuid": author.id(), "message": {"content": "a prompt " * 20}}
            loop.run(adapter.append({"project_key": "p", "session_id": session}, [entry]))

        *_, length = _at_lengths(bench, lambda: append("long"))
        times = medians(30 * bench.runs, lambda: append("long"), lambda: append("short"))
        yield Row(f"Claude Agent SDK: append, {length}", "a new transcript", *times, 1.5)
