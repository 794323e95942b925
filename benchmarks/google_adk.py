"""The session service for Google's ADK, beside its own SQLite one. Both sync every write."""

import asyncio

from google.adk.events import Event
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService

import namzu_store
from benchmarks.data import Author
from benchmarks.measure import Row, agree, forget_what_was_read, medians
from namzu_store.adapters.google_adk import NamzuSessionService
from namzu_store.log import digests

_NAME = {"app_name": "shop", "user_id": "ann", "session_id": "s"}
_RECENT = GetSessionConfig(num_recent_events=20)
_SCOPES = {
    "append": ["step"],
    "append with user state": ["step", "user:step"],
    "append with user and app state": ["step", "user:step", "app:step"],
}


class _Chat:
    """`connect` makes a service that knows nothing yet, as a worker that has just started has."""

    def __init__(self, loop, connect):
        self.loop, self.connect, self.service = loop, connect, connect()
        self.author, self.steps = Author(4), 0
        self.session = loop.run(self.service.create_session(**_NAME))

    def append(self, keys, service=None):
        self.steps += 1
        is_answer = self.steps % 2 == 0
        event = Event(
            id=str(self.steps),
            timestamp=2e9 + self.steps,
            invocation_id=str((self.steps + 1) // 2),
            author="clerk" if is_answer else "user",
            content={
                "role": "model" if is_answer else "user",
                "parts": [{"text": self.author.prose(320 if is_answer else 120)}],
            },
            usage_metadata={"prompt_token_count": 900} if is_answer else None,
            state=dict.fromkeys(keys, self.steps),
        )
        self.loop.run((service or self.service).append_event(self.session, event))

    def read(self, config=None, service=None):
        """Returns nothing to the loop, which would spend more on its `repr` than on the call."""
        found = []

        async def get():
            found.append(await (service or self.service).get_session(**_NAME, config=config))

        self.loop.run(get())
        return found[0]


def google_adk(bench):
    folder, stores = bench.scratch(), []

    def ours():
        forget_what_was_read()
        digests._recent.clear()  # noqa: SLF001 - nor has it checked any log
        stores.append(namzu_store.open(folder / "home"))
        return NamzuSessionService(stores[-1])

    work = {
        "all events": lambda chat: chat.read(),
        "last 20 events": lambda chat: chat.read(_RECENT),
        "last 20 events in a new service": lambda chat: chat.read(_RECENT, chat.connect()),
        "append in a new service": lambda chat: chat.append(["step"], chat.connect()),
    } | {name: lambda chat, keys=keys: chat.append(keys) for name, keys in _SCOPES.items()}
    with asyncio.Runner() as loop:
        both = _Chat(loop, ours), _Chat(loop, lambda: SqliteSessionService(f"{folder}/peer.sqlite"))
        for length in (100, 10_000) if bench.large else (5,) if bench.tiny else (100,):
            for chat in both * (length - both[0].steps):
                chat.append(["step", "app:step"] if chat.steps % 10 == 0 else [])
            agree(*(chat.read() for chat in both))
            for name, action in work.items():
                runs = bench.runs * (1 if name == "all events" else 5)
                times = medians(runs, *(lambda a=action, chat=chat: a(chat) for chat in both))
                beside = "its `SqliteSessionService`"
                yield Row(f"Google ADK: {name}, {length:,} events", beside, *times, 1.25)
    for store in stores:
        store.close()
