"""The model calls of a run of the OpenAI Agents SDK, which tells a session nothing of them."""

import asyncio
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agents import (
    Agent,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    RunErrorDetails,
    RunHooks,
    Tool,
    Usage,
)
from agents.models import get_default_model
from agents.result import RunResultBase
from agents.usage import RequestUsage

from namzu_store import DataEntry
from namzu_store.adapters import Change, Conversation, awaited
from namzu_store.dialects import foreign

Call = dict[str, Any]
"""The arguments of `add_usage`."""
Answer = tuple[Usage, str]
"""The usage of a response, and its model."""


def model_of(agent: Agent[Any], config: RunConfig | None) -> str:
    model = (config and config.model) or agent.model or get_default_model()
    name = model if isinstance(model, str) else foreign.name(getattr(model, "model", None))
    return (name or "unknown").removeprefix("litellm/").removeprefix("openai/")


def _call(usage: Usage | RequestUsage, model: str) -> Call:
    return {
        "model": model,
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.input_tokens_details.cached_tokens or 0,
        "cache_write_tokens": getattr(usage.input_tokens_details, "cache_write_tokens", 0) or 0,
        "reasoning_tokens": usage.output_tokens_details.reasoning_tokens or 0,
    }


def _calls(entries: Sequence[RequestUsage], answers: Sequence[Answer]) -> list[Call]:
    """Entries that fit none of the run's own answers are of agents that it ran as tools."""
    found, unmatched = [], list(answers)
    for entry in reversed(entries):
        fits = unmatched and _call(unmatched[-1][0], "") == _call(entry, "")
        found.append(_call(entry, unmatched.pop()[1] if fits else "unknown"))
    return found[::-1]


def answers_of(run: RunResultBase | RunErrorDetails, config: RunConfig | None) -> list[Answer]:
    """Each response has the model of the agent whose items it became."""
    items, place, found = run.new_items, 0, []
    for response in run.raw_responses:
        agent = run.last_agent
        for number in range(place, len(items)):
            if items[number].raw_item in response.output:
                agent, place = items[number].agent, number + 1
                break
        if response.usage.total_tokens:
            found.append((response.usage, model_of(agent, config)))
    return found


def _counted_before_pause(saved: Iterator[DataEntry]) -> int:
    """A run that was paused goes on with a copy of its total, perhaps in another process."""
    latest, was_paused = 0, False
    for entry in saved:
        latest = latest or entry.value.get("counted", 0)
        was_paused = was_paused or "waiting" in entry.value
        if entry.value.get("counted") == 0:  # where the run began
            break
    return latest if was_paused else 0


class _Progress:
    """How many calls of a run are stored. Its agents may store theirs at the same time."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.counted: int | None = None


_runs: dict[int, _Progress] = {}


def _progress(total: Usage) -> _Progress:
    if id(total) not in _runs:  # a `Usage` cannot be hashed
        weakref.finalize(total, _runs.pop, id(total), None)
    return _runs.setdefault(id(total), _Progress())


async def store(
    conversation: Conversation,
    total: Usage,
    answers: Sequence[Answer],
    then: Callable[[Change], None] | None = None,
) -> None:
    """Store the calls in a run's total that are not stored yet, and `then` whatever else.

    `answers` are all of the run's own. Without `then` they are only its last, which is new.
    """
    entries, progress = list(total.request_usage_entries), _progress(total)

    def plan(change: Change) -> int:
        start = progress.counted
        start = _counted_before_pause(change.saved()) if start is None else start
        if entries:
            calls = _calls(entries[start:], answers)
        else:  # a model that does not count its requests leaves none
            calls = [_call(*answer) for answer in answers[start if then else 0 :]]
        for call in calls:
            change.add_usage(**call)
        if calls:
            change.save({"counted": start + len(calls)})
        if then:
            then(change)
        return start + len(calls)

    def write() -> None:
        progress.counted = conversation.write(plan)

    async with progress.lock:
        await awaited(write)


class Hooks(RunHooks[Any]):
    def __init__(self, conversation: Conversation, config: RunConfig | None) -> None:
        self._conversation, self._config = conversation, config

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        if response.usage.total_tokens:
            answer = response.usage, model_of(agent, self._config)
            await store(self._conversation, context.usage, [answer])

    async def on_tool_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool, result: object
    ) -> None:
        """The tool may be an agent, and the run may end with no other call of a model."""
        if len(context.usage.request_usage_entries) > (_progress(context.usage).counted or 0):
            await store(self._conversation, context.usage, [])
