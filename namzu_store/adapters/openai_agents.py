"""A `Session` for the OpenAI Agents SDK.

A saved state has `items` with the ids of their readable `messages`, or says that some were `popped`
or all `cleared`. It may also list the calls that are `waiting` for approval, and say how many of
the run's model calls are `counted`.
"""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from namzu_store.adapters import extras

try:
    from agents import (
        AgentsException,
        RunConfig,
        RunContextWrapper,
        RunErrorDetails,
        RunHooks,
        TResponseInputItem,
    )
    from agents.memory import SessionABC, SessionSettings
    from agents.memory.session_settings import coerce_session_settings
    from agents.result import RunResultBase
except ModuleNotFoundError as error:
    raise extras.missing("openai-agents", error) from error

from namzu_store import DataEntry, View, aio, awaiting
from namzu_store.adapters import (
    Change,
    Conversation,
    arguments,
    awaited,
    openai_items,
    openai_usage,
)
from namzu_store.adapters.openai_items import Item

PROTOCOL = "openai-agents"

Run = RunContextWrapper[Any] | None


def _newest_first(saved: Iterator[DataEntry]) -> Iterator[tuple[TResponseInputItem, str]]:
    """Each item that is still there, with the id of its readable copy."""
    popped = 0
    for entry in saved:
        if entry.value.get("cleared"):
            return
        popped += entry.value.get("popped", 0)
        added = list(
            zip(entry.value.get("items", ()), entry.value.get("messages", ()), strict=True)
        )
        yield from reversed(added[: max(0, len(added) - popped)])
        popped = max(0, popped - len(added))


def _waiting(saved: Iterator[DataEntry]) -> list[Item]:
    states = (entry.value for entry in saved if entry.value.keys() != {"counted"})
    return next((state.get("waiting", []) for state in states), [])


def _wait(change: Change, calls: list[Item]) -> None:
    names = ", ".join(dict.fromkeys(str(call["name"]) for call in calls))
    change.wait(f"approval of {names}", {"type": "tool_review", "toolCalls": calls})


class NamzuSession(SessionABC):
    """Keeps one conversation of the OpenAI Agents SDK as a session. Give it to `Runner.run`."""

    def __init__(
        self,
        session_id: str,
        store: View | aio.View,
        *,
        cwd: str | os.PathLike[str] = ".",
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        """Name a conversation. Nothing is written until it has an item.

        Args:
            session_id: Your name for the conversation.
            store: A store, or a tenant's view of one.
            cwd: The directory of the project that a new conversation goes to.
            session_settings: The SDK's settings; their `limit` is the default of `get_items`.
        """
        arguments.require(session_id, str, "session_id")
        self._conversation = Conversation(store, PROTOCOL, session_id, cwd=cwd)
        self.session_id = session_id
        self.session_settings = (
            None if session_settings is None else coerce_session_settings(session_settings)
        )

    async def get_items(
        self, limit: int | None = None, *, wrapper: Run = None
    ) -> list[TResponseInputItem]:
        """Return the conversation's items, oldest first, as they were added.

        Args:
            limit: Return only this many of the latest.
            wrapper: The run's context, which the SDK passes.
        """
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        if limit is not None:
            arguments.require(limit, int, "limit")
        most = None if limit is None else max(limit, 0)
        items = islice(_newest_first(self._conversation.saved()), most)
        return await awaiting.read(lambda: [item for item, _ in items][::-1])

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: Run = None) -> None:
        """Append items, all or none, with a readable copy of each.

        Args:
            items: Items of the Responses API.
            wrapper: The run's context, which the SDK passes. A call that a run stores without its
                output is waiting for approval.
        """
        if not items:
            return
        plain = arguments.json_objects(items, "items")  # now: the caller may change them meanwhile
        bodies = [openai_items.readable(item) for item in plain]
        has_prompt = any(body["role"] == "user" for body in bodies)
        begins_run = not wrapper.usage.total_tokens if wrapper else has_prompt
        may_wait = wrapper and not all("role" in item for item in plain)

        def add(change: Change) -> None:
            state: dict[str, Any] = {"items": plain, "messages": change.add(bodies)}
            if begins_run:
                state["counted"] = 0
            if may_wait and (waiting := openai_items.unanswered(_waiting(change.saved()), plain)):
                _wait(change, waiting)
                state["waiting"] = waiting
            change.save(state)

        await awaited(self._conversation.write, add)

    async def pop_item(self, *, wrapper: Run = None) -> TResponseInputItem | None:
        """Remove and return the latest item, or None. It stays in the log's history.

        Args:
            wrapper: The run's context, which the SDK passes.
        """

        def pop(change: Change) -> TResponseInputItem | None:
            for item, message_id in _newest_first(change.saved()):
                change.remove([message_id])
                change.save({"popped": 1})
                return item
            return None

        return await awaited(self._conversation.write, pop)

    async def clear_session(self, *, wrapper: Run = None) -> None:
        """Remove all items. They stay in the log's history.

        Args:
            wrapper: The run's context, which the SDK passes.
        """

        def clear(change: Change) -> None:
            if next(_newest_first(change.saved()), None):
                change.remove(None)
                change.save({"cleared": True})

        await awaited(self._conversation.write, clear)

    async def delete(self) -> None:
        """Delete the conversation from the disk, history and all."""
        await awaited(self._conversation.delete)

    def hooks(self, run_config: RunConfig | None = None) -> RunHooks[Any]:
        """Return hooks for `Runner.run` that store each model call's usage as it ends.

        Args:
            run_config: The run's, if it names a model.
        """
        return openai_usage.Hooks(self._conversation, run_config)

    async def store_run_usage(
        self, result: RunResultBase, run_config: RunConfig | None = None
    ) -> None:
        """Store the usage of a run's model calls, but for those that are stored already.

        Args:
            result: What `Runner.run` returned, or a streamed run that has ended.
            run_config: The run's, if it names a model.
        """
        arguments.require(result, RunResultBase, "result")
        raw = [asked.raw_item for asked in getattr(result, "interruptions", ())]
        calls = openai_items.unanswered([], arguments.json_objects(raw, "interruptions"))

        def wait(change: Change) -> None:  # the SDK may hold a paused run's items back
            if calls and not _waiting(change.saved()):
                _wait(change, calls)
                change.save({"waiting": calls})

        await self._store_run(result, run_config, wait)

    async def store_run_error(
        self, error: BaseException, run_config: RunConfig | None = None
    ) -> None:
        """Show the last turn as failed, and store the usage that the error tells of.

        Args:
            error: What the run raised.
            run_config: The run's, if it names a model.
        """
        arguments.require(error, BaseException, "error")
        if isinstance(error, AgentsException) and error.run_data:
            await self._store_run(error.run_data, run_config, lambda change: change.fail(error))
        else:
            await awaited(self._conversation.write, lambda change: change.fail(error))

    async def _store_run(
        self,
        run: RunResultBase | RunErrorDetails,
        config: RunConfig | None,
        then: Callable[[Change], None],
    ) -> None:
        total, answers = run.context_wrapper.usage, openai_usage.answers_of(run, config)

        await openai_usage.store(self._conversation, total, answers, then)
