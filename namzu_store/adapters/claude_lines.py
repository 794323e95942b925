"""The readable copy of a Claude Agent SDK transcript, which arrives a batch of lines at a time."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import takewhile
from typing import Any

from namzu_store.adapters import Change, ReadableMessage
from namzu_store.dialects import claude, foreign, text, times
from namzu_store.dialects.claude import Line

_RECENT_CALLS = 8


def _messages(line: Line) -> list[ReadableMessage]:
    """Without their usage. An error of the API is no message: the model is never shown it."""
    if not (line.speaks and isinstance(line.message, dict)) or line.is_api_error_message:
        return []
    if line.type == "user":
        found = [ReadableMessage(body, is_prompt=is_it) for body, is_it in claude.user_bodies(line)]
    else:
        blocks = claude.blocks_of(line.message)
        model = claude.model_of(line.message)
        found = [ReadableMessage(claude.answer(blocks, line.message), model=model)]
        found += map(ReadableMessage, claude.hosted_results(blocks))
    ids = (line.uuid and (f"{line.uuid}/{n}" if n else line.uuid) for n in range(len(found)))
    return [message._replace(id=key) for message, key in zip(found, ids, strict=True)]


def _calls(line: Line, counter: claude.CallCounter) -> list[dict[str, Any]]:
    """What a line of an answer adds to its calls. A notice of the tool's own was free."""
    named = foreign.name(line.message, "id") or foreign.name(line.uuid)
    at, found = times.when(line.timestamp, ""), []
    for call, model, usage in claude.calls_of(named or "", line.message):
        more = counter.add(call, usage) if named else usage
        if more.tokens:
            found.append(
                {
                    "model": model,
                    "prompt_tokens": more.prompt,
                    "completion_tokens": more.completion,
                    "cached_tokens": more.cached,
                    "cache_write_tokens": more.cache_write,
                    "cache_write_1h_tokens": more.cache_write_1h,
                    "at": datetime.fromisoformat(at) if at else None,
                    "call_id": named and call,
                }
            )
    return [{}] if claude.is_own_notice(line.message) else found


def is_boundary(line: Line) -> bool:
    return bool(line.subtype == "compact_boundary")


def _preserved(boundary: Line) -> list[str]:
    """The lines that a compaction keeps after its summary."""
    kept = boundary.compact_metadata
    kept = kept.get("preservedMessages") if isinstance(kept, dict) else None
    uuids = kept.get("uuids") if isinstance(kept, dict) else None
    return [uuid for uuid in uuids if isinstance(uuid, str)] if isinstance(uuids, list) else []


def _goes_on(prompt: Line, newest_first: Iterable[Line]) -> bool:
    """Whether nothing was said between a prompt and the line that it hangs from."""
    parent = prompt.parent_uuid
    if not isinstance(parent, str):
        return True
    for line in newest_first:
        if line.speaks or is_boundary(line):
            return line.uuid == parent
        if line.uuid == parent and isinstance(line.parent_uuid, str):
            parent = line.parent_uuid
    return True


def _has_results(line: Line) -> bool:
    return isinstance(line.message, dict) and bool(text.blocks(line.message, "tool_result"))


def _context_at(uuid: str, lines: list[Line]) -> list[Line] | None:
    """The branch that ends with a line, if it is there. Parallel calls fan out, and all stay."""
    known, chain = {line.uuid: line for line in lines if line.uuid}, dict[str | None, Line]()
    line = known.get(uuid)
    while line and line.uuid not in chain:
        chain[line.uuid] = top = line
        parent = None if is_boundary(line) else line.parent_uuid
        if isinstance(parent, str) and parent not in known:
            return None
        line = known[parent] if isinstance(parent, str) else None
    if not chain:
        return None
    answers = {foreign.text(line.message, "id") for line in chain.values()} - {None}
    found: list[Line] = []
    asking: set[str | None] = set()
    for line in known.values():
        if foreign.text(line.message, "id") in answers:
            asking.add(line.uuid)
        is_result = line.type == "user" and line.parent_uuid in asking and _has_results(line)
        if line.uuid in chain or line.uuid in asking or is_result:
            found.append(line)
            if line.is_compact_summary:
                found += [
                    known[key] for key in _preserved(top) if key in known and key not in chain
                ]
        if line.uuid == uuid:
            break
    return found


class Batch:
    """Puts new lines into a change. `earlier` gives the transcript's lines, newest first.

    `billed` is what recent calls were charged, as each line of an answer repeats its usage.
    """

    def __init__(
        self, change: Change, earlier: Callable[[], Iterator[Line]], billed: Mapping[str, Any]
    ) -> None:
        self._change, self._earlier = change, earlier
        self._counter = claude.CallCounter(billed)
        self._taken: list[Line] = []
        self._has_messages = False

    @property
    def billed(self) -> dict[str, list[int]]:
        recent = list(self._counter.counted.items())[-_RECENT_CALLS:]
        return {call: list(usage) for call, usage in recent}

    def _newest_first(self) -> Iterator[Line]:
        yield from reversed(self._taken)
        yield from self._earlier()

    def take(self, lines: list[Line], copies: Collection[str]) -> None:
        """`copies` are the uuids of lines that another transcript has paid for."""
        for line in lines:
            is_copy = bool(line.forked_from) or line.uuid in copies
            if is_boundary(line):
                self._change.remove(None)
                self._has_messages = True
            elif line.is_api_error_message and not is_copy:
                self._change.fail(
                    text.words(
                        line.message.get("content") if isinstance(line.message, dict) else ""
                    )
                )
            elif messages := _messages(line):
                self._add(line, messages, is_copy)
            self._taken.append(line)

    def _add(self, line: Line, messages: list[ReadableMessage], is_copy: bool) -> None:
        if any(one.is_prompt for one in messages) and not _goes_on(line, self._newest_first()):
            self._go_back(str(line.parent_uuid))
        if line.type == "assistant":
            messages[0] = messages[0]._replace(usage=_calls(line, self._counter))
        self._change.add(message._replace(inherited=is_copy) for message in messages)
        self._has_messages = True
        if line.is_compact_summary:
            self._keep_preserved()
        if line.type == "user" and not is_copy and claude.is_interruption(line):
            self._change.fail(asyncio.CancelledError())

    def _keep_preserved(self) -> None:
        earlier = self._newest_first()
        boundary = next((line for line in earlier if line.speaks or is_boundary(line)), Line())
        uuids, found = _preserved(boundary), dict[str | None, Line]()
        for line in takewhile(lambda _: len(found) < len(uuids), earlier):
            if line.uuid in uuids:
                found[line.uuid] = line
        kept = [message for uuid in uuids if uuid in found for message in _messages(found[uuid])]
        self._change.add(message._replace(is_repeat=True) for message in kept)

    def _go_back(self, uuid: str) -> None:
        branch = _context_at(uuid, list(self._newest_first())[::-1])
        if branch is None:
            return
        history = [message for line in branch for message in _messages(line)]
        if self._has_messages:  # a reset would come before them
            self._change.remove(None)
            self._change.add(message._replace(is_repeat=True) for message in history)
        else:
            self._change.reset(message._replace(inherited=True) for message in history)
