"""What search can find in a log. Text that several records repeat is taken once."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any, ClassVar, TypeVar
from zlib import crc32

from msgspec import Struct

from namzu_store.dialects import text
from namzu_store.dialects.structured import searchable
from namzu_store.errors import DamagedDataError
from namzu_store.format import fold
from namzu_store.format import records as r
from namzu_store.log import spills
from namzu_store.model import Body, HitKind

TITLE, PROMPT, ANSWER, RESULT, SYSTEM, REPLACEMENT, CALL, EVENT_RESULT, OUTCOME, SUMMARY = range(10)
KIND_NAMES: tuple[HitKind, ...] = (
    "title", "prompt", "answer", "tool_result", "system", "answer", "tool_call", "tool_result",
    "answer", "summary",
)  # fmt: skip
MESSAGES = (PROMPT, ANSWER, RESULT, SYSTEM)
KIND_OF_ROLE: dict[str, int] = {"user": PROMPT, "assistant": ANSWER, "tool": RESULT}

T = TypeVar("T")

NOBODY, TITLES = 0, 1
_REMEMBERED = 256
_new_digest = blake2b(digest_size=8).copy
_SPILLED_INPUT = "$spilledInput"
_SUMMARY_ACTION = "namzu_store.summary"


def owner_of(message_id: str) -> int:
    digest = _new_digest()
    digest.update(message_id.encode())
    return int.from_bytes(digest.digest(), signed=True)


def _checksum(words: str | int) -> int:
    return words if isinstance(words, int) else crc32(words.encode("utf-8", "replace"))


def _repeats(earlier: str | int | None, words: str) -> bool:
    return earlier == (_checksum(words) if type(earlier) is int else words)


def spill_of(record: r.Record) -> r.Spill | None:
    match record:
        case r.Message() | r.MessageReplaced():
            return record.spill
        case r.ToolExecuting():
            return spills.reference_in(record.input, _SPILLED_INPUT)
        case r.TurnCompleted():
            return record.result_spill
        case r.Compaction() if isinstance(record.summary, r.Spill):
            return record.summary
        case r.Audit():
            return spills.reference_in(record.fact, "spill")
    return None


def _body_of(log: str, record: r.Message | r.MessageReplaced) -> Body:
    return next(iter(spills.bodies(log, record.seq, record.spill or record.content or {})), {})


def _body_words(
    body: Body, tool_calls: list[text.ToolCall] | None = None
) -> tuple[str, str, list[tuple[str, str]]]:
    """All of a body's words, those of its content alone, and those of each call."""
    said = searchable(body.get("content"))
    if len(body) == 2 and "content" in body:
        return said, said, []
    if body.get("role") != "assistant":
        names = [name for _, name in text.attachments(body)] if "attachments" in body else []
        return "\n".join(filter(None, [said, *names])) if names else said, said, []
    if tool_calls is None:
        tool_calls = text.tool_calls(body)
    calls = [(call.id, _call_words(call.name, call.arguments)) for call in tool_calls]
    whole = text.with_commentary(body) if "textParts" in body else None
    aside = text.beside_content(body)
    parts = [text.reasoning(body), whole or said, aside]
    return "\n".join(filter(None, parts + [words for _, words in calls])), said or aside, calls


def _call_words(name: str | None, arguments: Any) -> str:
    return f"{name or ''} {text.argument_words(arguments)}"


def words_of(log: str, record: r.Record) -> str:
    """A passage's text, from its record. DamagedDataError if its spill is."""
    spill = spill_of(record)
    match record:
        case r.Message() | r.MessageReplaced():
            return _body_words(_body_of(log, record))[0]
        case r.Compaction() if record.strategy != fold.BRANCH:  # that one only repeats
            bodies = spills.bodies(log, record.seq, record.summary)
            return "\n".join(_body_words(body)[0] for body in bodies)
        case r.ToolExecuting():
            given = spills.read_json(log, record.seq, spill) if spill else record.input
            return _call_words(record.tool_name, given)
        case r.ToolCompleted():
            return searchable(record.result)
        case r.TurnCompleted() if spill:
            return text.words(spills.read(log, record.seq, spill).decode(errors="replace"))
        case r.TurnCompleted():
            return searchable(record.result)
        case r.TurnFailed():
            return record.error
        case r.SessionUpdated():
            return record.title or ""
        case r.Audit() if spill:
            spills.read(log, record.seq, spill)
        case r.Audit() if record.action == _SUMMARY_ACTION and record.fact:
            parts = ("verdict", "text", "key_decisions")
            return text.words([record.fact.get(part) for part in parts])
    return ""


class Passage(Struct, gc=False):
    """The text of one record. Passages with one owner are versions of one message."""

    owner: int
    kind: int
    text: str


class RecentText(Struct, array_like=True):
    """Text that a later record of the turn is likely to repeat. It is stored as checksums."""

    calls: dict[str, str | int] = {}
    results: dict[str, tuple[int, str | int]] = {}
    answer: tuple[int, str | int] = (NOBODY, 0)
    has_title: bool = False

    def shrink(self) -> None:
        self.calls = {key: _checksum(words) for key, words in self.calls.items()}
        self.results = {key: (at, _checksum(words)) for key, (at, words) in self.results.items()}
        self.answer = self.answer[0], _checksum(self.answer[1])


class Collector:
    """Gathers passages by offset.

    `owner_changes` are (offset, owner, live) of earlier batches' results that a message repeats.
    """

    def __init__(
        self, log: str, recent: RecentText, tool_calls: dict[int, list[text.ToolCall]]
    ) -> None:
        self._log, self._recent, self._tool_calls = log, recent, tool_calls
        self.found: dict[int, Passage] = {}
        self.owner_changes: list[tuple[int, int, bool]] = []
        self.spills: list[r.Spill] = []
        self.bad_spills: list[tuple[int, str]] = []

    def collect(self, records: list[r.Record], offsets: list[int]) -> None:
        handlers = self._HANDLERS
        for record, offset in zip(records, offsets, strict=True):
            if handler := handlers.get(type(record)):
                handler(self, record, offset)
        self._recent.shrink()

    def _unless_damaged(self, record: r.Record, read: Callable[[], T], otherwise: T) -> T:
        if spill := spill_of(record):
            self.spills.append(spill)
        try:
            return read()
        except DamagedDataError as error:
            self.bad_spills.append((record.seq, str(error).partition(f"{record.seq}: ")[2]))
            return otherwise

    def _words(self, record: r.Record) -> str:
        return self._unless_damaged(record, lambda: words_of(self._log, record), "")

    def _message(self, record: r.Message, offset: int) -> None:
        body, recent = record.content or {}, self._recent
        owner, kind = owner_of(record.message_id), KIND_OF_ROLE.get(str(body.get("role")), SYSTEM)
        tool_calls = self._tool_calls.get(record.seq)
        if record.spill:  # the line has only a preview, whose calls have no arguments
            body = self._unless_damaged(record, lambda: _body_of(self._log, record), {})
            tool_calls = None
        words, said, calls = _body_words(body, tool_calls)
        self.found[offset] = Passage(owner, kind, words)
        if kind == ANSWER:
            recent.answer = owner, said
            for call_id, call_words in calls:
                _remember(recent.calls, call_id, call_words)
        elif recent.results:
            for call_id, _, _ in text.tool_results(body):
                if call_id in recent.results:
                    at, result = recent.results.pop(call_id)
                    self._give_to_message(at, owner, differs=not _repeats(result, said))

    def _give_to_message(self, offset: int, owner: int, *, differs: bool) -> None:
        """A tool's result belongs to the message that reports it, and is replaced with it."""
        earlier = self.found.pop(offset, None)
        if earlier is None:
            self.owner_changes.append((offset, owner, differs))
        elif differs:
            self.found[offset] = Passage(owner, EVENT_RESULT, earlier.text)

    def _replaced(self, record: r.MessageReplaced, offset: int) -> None:
        owner = owner_of(record.target_message_id)
        self.found[offset] = Passage(owner, REPLACEMENT, self._words(record))
        if owner == self._recent.answer[0]:
            said = searchable((record.content or {}).get("content"))
            self._recent.answer = owner, said

    def _tool_executing(self, record: r.ToolExecuting, offset: int) -> None:
        announced = self._recent.calls.pop(record.tool_use_id, None)
        is_plain = type(record.input) is dict and _SPILLED_INPUT not in record.input
        words = _call_words(record.tool_name, record.input) if is_plain else self._words(record)
        if not _repeats(announced, words):
            self.found[offset] = Passage(NOBODY, CALL, words)

    def _tool_completed(self, record: r.ToolCompleted, offset: int) -> None:
        words = searchable(record.result)
        self.found[offset] = Passage(NOBODY, EVENT_RESULT, words)
        _remember(self._recent.results, record.tool_use_id, (offset, words))

    def _turn_closed(self, record: r.TurnCompleted | r.TurnFailed, offset: int) -> None:
        recent, (owner, answer) = self._recent, self._recent.answer
        is_repeat = (
            type(record) is r.TurnCompleted and record.result == answer and not record.result_spill
        )
        words = "" if is_repeat else self._words(record)
        if words and not _repeats(answer, words):
            self.found[offset] = Passage(
                owner if type(record) is r.TurnCompleted else NOBODY,
                OUTCOME,
                words,
            )
        recent.calls, recent.results, recent.answer = {}, {}, (NOBODY, 0)

    def _summary(self, record: r.Compaction | r.Audit, offset: int) -> None:
        if words := self._words(record):
            self.found[offset] = Passage(NOBODY, SUMMARY, words)

    def _updated(self, record: r.SessionUpdated, offset: int) -> None:
        if record.title is not None:
            self.found[offset] = Passage(TITLES, TITLE, record.title)
            self._recent.has_title = True

    def keep_only(self, *kinds: int) -> None:
        self.found = {offset: found for offset, found in self.found.items() if found.kind in kinds}

    def withdraw_title(self, offset: int) -> None:
        """An empty title supersedes the last. It has no line, so it takes an offset inside one."""
        if self._recent.has_title:
            self.found[offset + 1] = Passage(TITLES, TITLE, "")
            self._recent.has_title = False

    _HANDLERS: ClassVar[dict[type[r.Record], Callable[["Collector", Any, int], None]]] = {
        r.Message: _message,
        r.MessageReplaced: _replaced,
        r.ToolExecuting: _tool_executing,
        r.ToolCompleted: _tool_completed,
        r.TurnCompleted: _turn_closed,
        r.TurnFailed: _turn_closed,
        r.Compaction: _summary,
        r.Audit: _summary,
        r.SessionUpdated: _updated,
    }


def _remember(recent: dict[str, Any], key: str, value: object) -> None:
    recent[key] = value
    if len(recent) > _REMEMBERED:
        del recent[next(iter(recent))]


def superseded(versions: list[tuple[int, int]]) -> list[int]:
    """Of one owner's (id, kind), oldest first, the ids that the fold would not show."""
    if replacements := [key for key, kind in versions if kind == REPLACEMENT]:
        return [key for key, _ in versions if key != replacements[-1]]
    return [key for key, kind in versions if kind == TITLE or kind in MESSAGES][:-1]
