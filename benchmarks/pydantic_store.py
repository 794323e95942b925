"""The Pydantic AI adapter, beside the SQLite store of Pydantic AI Harness. Both sync every write.

The harness pins its own release of Pydantic AI, so it is not among the development packages:
`pip install --no-deps pydantic-ai-harness` adds it. Without it only our times are shown.
"""

import asyncio
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.usage import RequestUsage

import namzu_store
from benchmarks.data import Author
from benchmarks.measure import Row, agree, forget_what_was_read, medians
from namzu_store.adapters.pydantic_ai import NamzuConversationStore

try:
    from pydantic_ai_harness.conversation_store import SqliteConversationStore
except ModuleNotFoundError:
    SqliteConversationStore = None


@contextmanager
def _ours(folder):
    with namzu_store.open(folder / "home") as store:
        yield NamzuConversationStore(store)


def _theirs(folder):
    return nullcontext(SqliteConversationStore(database=folder / "peer.sqlite"))


class _Chat:
    """One conversation. A cold call opens the store for itself."""

    def __init__(self, opening, chats, loop):
        self.opening, self.chats, self.loop, self.said = opening, chats, loop, 0
        self.author, self.conversation = Author(4), Conversation(conversation_id="c")

    def _turn(self):
        usage = RequestUsage(input_tokens=900, output_tokens=80)
        answer = ModelResponse([TextPart(self.author.prose(320))], usage=usage, model_name="gpt-4o")
        return [ModelRequest.user_text_prompt(self.author.prose(120)), answer]

    def append(self, chats):
        revision, turn = self.conversation.revision, self._turn()
        if revision:  # only what is new, as after `load(limit=0)`
            self.conversation = Conversation(conversation_id="c", revision=revision)
            self.conversation.new_message_index = 0
        self.conversation.messages += turn
        self.said += len(turn)
        self.loop.run(chats.save(self.conversation))

    def last_20(self, chats):
        return self.whole(chats, 20)

    def whole(self, chats, limit=None):
        loaded = self.loop.run(chats.load("c", limit=limit))
        return [message.parts[0].content for message in loaded.messages]

    def warm(self, work):
        return work(self, self.chats)

    def cold(self, work):
        forget_what_was_read()
        with self.opening() as chats:
            return work(self, chats)


def pydantic_ai(bench):
    folder, done = bench.scratch(), 0
    with ExitStack() as stack, asyncio.Runner() as loop:
        kinds = (_ours, _theirs) if SqliteConversationStore else (_ours,)
        openings = [partial(kind, folder) for kind in kinds]
        both = [_Chat(opening, stack.enter_context(opening()), loop) for opening in openings]
        for length in (100, 10_000) if bench.large else (5,) if bench.tiny else (20, 200):
            for chat in both * (length - done):
                chat.warm(_Chat.append)
            done = length
            agree(*(chat.warm(_Chat.whole) for chat in both))
            agree(both[0].said, len(both[0].warm(_Chat.whole)))
            for name, work, runs in (
                ("all messages", _Chat.whole, bench.runs),
                ("last 20 messages", _Chat.last_20, 10 * bench.runs),
                ("append", _Chat.append, 10 * bench.runs),
            ):
                for how, where in ((_Chat.warm, ""), (_Chat.cold, " in a new store")):
                    ours, *theirs = medians(runs, *(partial(how, chat, work) for chat in both))
                    work_done = f"Pydantic AI: {name}{where}, {length:,} steps"
                    peer = "its `SqliteConversationStore`"
                    yield Row(work_done, peer, ours, theirs[0] if theirs else None, 1.25)
