"""Turns a stored session into events, and works out what OpenCode would resume it with."""

import re
from collections.abc import Iterator

import msgspec

from namzu_store.dialects import foreign, times
from namzu_store.model import Body
from namzu_store.transfer.importers.events import (
    Bookmark,
    Call,
    Compaction,
    Context,
    Event,
    Message,
    Rewind,
    Title,
    TurnEnd,
    Unknown,
)
from namzu_store.transfer.importers.opencode import parts, rows
from namzu_store.transfer.importers.opencode.rows import Entry, Place, Row, Session
from namzu_store.transfer.importers.revisions import revisable

_PLACEHOLDER_TITLE = re.compile(r"(New|Child) session - \d{4}-\d\d-\d\dT\S+( \(fork #\d+\))?")
_OLD_RELEASE = re.compile(r"0\.[1-9]|1\.[01]\.")
_ASKS_FOR_SUMMARY: Body = {"role": "user", "content": "What did we do so far?"}


def events(session: Session, at: str) -> Iterator[Event]:
    return _Conversation(session, at).events()


def events_after(place: Place, rest: Session, at: str) -> list[Event] | None:
    """`rest` has the entries after `place`. None unless they only add to the context."""
    if rest.revert or any(entry.info.get("summary") is True for entry in rest.entries):
        return None
    conversation = _Conversation(rest, at, place)
    *given, context = conversation.events()
    messages = [event for event in given if isinstance(event, Message)]
    if not isinstance(context, Context) or len(context.keep) < len(messages):
        return None
    known, now = place.later_keys, messages[: len(place.later_keys)]
    if [message.key for message in now[:-1]] != known[:-1] or len(now) < len(known):
        return None
    if not known or now[-1].key == known[-1]:
        return given
    # The answer that was being written may have grown.
    has_grown = now[-1].body["role"] != "user" and known[-1].startswith(f"{now[-1].message_key} ")
    return given if has_grown else None


def _is_settled(entry: Entry) -> bool:
    """OpenCode is done with such an answer, and with all before it."""
    is_done = rows.milliseconds(entry.info, "completed") and entry.info.get("summary") is not True
    return bool(is_done) and not any(map(parts.is_running, entry.parts))


def _steps(entry: Entry) -> list[list[Row]]:
    """The parts of each model call. Early releases put all of a turn's calls in one message."""
    steps: list[list[Row]] = [[]]
    is_finished = False
    for part in entry.parts:
        if is_finished and part.get("type") == "step-start":
            steps.append([])
            is_finished = False
        steps[-1].append(part)
        is_finished |= part.get("type") == "step-finish"
    return steps


def _model(entry: Entry) -> str | None:
    return foreign.name(entry.info, "modelID") or foreign.name(entry.info, "model", "modelID")


def _ending(entry: Entry) -> TurnEnd | None:
    error = entry.info.get("error")
    if not error:
        return None
    name = foreign.text(error, "name")
    status = "cancelled" if name == "MessageAbortedError" else "error"
    return TurnEnd(status, error=foreign.text(error, "data", "message") or name or "")


class _Conversation:
    def __init__(self, session: Session, at: str, after: Place | None = None) -> None:
        self._session, self._at, self._after = session, at, after
        self._is_inherited = False
        self._is_undone = False
        self._context: list[tuple[int, str]] = []  # with the number of each one's entry
        self._number = 0
        self._summary: list[Body] = []
        self._compaction: Row = {}
        self._last_prompt = ""
        self._replayed = ""

    def events(self) -> Iterator[Event]:
        session, entries, place = self._session, self._session.entries, self._after
        settled = max((n for n, entry in enumerate(entries, 1) if _is_settled(entry)), default=0)
        yield from self._entries(range(settled))
        later = list(self._entries(range(settled, len(entries))))
        if settled:
            place = Place(settled + (place.count if place else 0), entries[settled - 1].id)
        if place and not session.revert:
            keys = [event.key for event in later if isinstance(event, Message)]
            yield Bookmark(msgspec.msgpack.encode(Place(place.count, place.id, keys)))
        yield from later
        keep = [key for _, key in self._context]
        if self._is_undone:
            undone_from = foreign.text(session.revert, "messageID")
            yield Rewind(f"revert {undone_from}", self._at, keep[-1] if keep else None)
        if not _PLACEHOLDER_TITLE.fullmatch(session.title):
            yield Title(session.title)
        yield Context(keep, self._summary, is_exact=True)

    def _entries(self, numbers: range) -> Iterator[Event]:
        session, entries = self._session, self._session.entries
        inherited = len(session.inherited())
        answers = [entry for entry in entries if entry.info.get("role") == "assistant"]
        undone_from = foreign.text(session.revert, "messageID")
        undoes_part = foreign.text(session.revert, "partID")
        for number in numbers:
            entry = entries[number]
            self._number, self._is_inherited = number, number < inherited
            self._at = times.when(entry.created, self._at)
            self._is_undone |= entry.id == undone_from and not undoes_part
            for part in entry.parts:
                if part.get("type") not in parts.KNOWN:
                    yield Unknown(f"part {foreign.text(part, 'type')}")
            if entry.info.get("role") == "user":
                yield from self._user(entry)
            elif entry.info.get("role") != "assistant":
                yield Unknown(f"message {foreign.text(entry.info, 'role')}")
            elif entry.info.get("summary") is True:
                yield from self._summarized(entry)
            else:
                yield from self._answer(entry, is_last=entry is answers[-1])
            self._is_undone |= entry.id == undone_from

    def _message(self, message: Message, *, is_sent: bool, ending: str = "") -> Message:
        """`is_sent` says whether OpenCode would show it to the model."""
        message.is_inherited = self._is_inherited
        if is_sent and not self._is_undone:
            self._context.append((self._number, message.key))
        return revisable(message, ending)

    def _user(self, entry: Entry) -> Iterator[Event]:
        """What OpenCode added, such as a mentioned file's content, is in synthetic parts."""
        self._compaction = next(iter(entry.parts_of("compaction")), self._compaction)
        added = [part for part in entry.parts if part.get("synthetic") or part.get("ignored")]
        typed = [part for part in entry.parts if not (part.get("synthetic") or part.get("ignored"))]
        body, model = parts.body("user", typed), _model(entry)
        replayed, self._replayed = self._replayed, ""
        if body["content"]:
            self._last_prompt = next(filter(None, map(parts.text_of, typed)), "")
            is_replay = bool(replayed) and replayed == self._last_prompt
            prompt = Message(entry.id, self._at, body, not is_replay, is_replay, model=model)
            yield self._message(prompt, is_sent=True)
        for part in added:
            if (body := parts.body("user", [part]))["content"]:
                key = f"{entry.id}/{part['id']}"
                context = Message(key, self._at, body, is_context=True, model=model)
                yield self._message(context, is_sent=not part.get("ignored"))

    def _answer(self, entry: Entry, *, is_last: bool) -> Iterator[Event]:
        ending, model = _ending(entry), _model(entry)
        completed = rows.milliseconds(entry.info, "completed")
        may_go_on = is_last and not ending  # a command's message is completed before its part
        has_output = bool(entry.parts_of("text") or entry.parts_of("tool"))
        is_sent = ending is None or (ending.status == "cancelled" and has_output)
        for number, step in enumerate(_steps(entry)):
            key, body = f"{entry.id}/{number}", parts.body("assistant", step)
            if body["content"] or len(body) > 2 or ending:
                answer = Message(key, self._at, body, model=model)
                yield self._message(answer, is_sent=is_sent, ending=ending.status if ending else "")
            yield from self._call(entry, number, step)
            for part in step:
                if part.get("type") == "tool" and not (may_go_on and parts.is_running(part)):
                    yield self._message(self._result(entry, part), is_sent=is_sent)
        if ending:
            ending.at = times.when(completed, self._at)
            yield ending

    def _result(self, entry: Entry, part: Row) -> Message:
        start, end = (rows.milliseconds(part.get("state"), key) for key in ("start", "end"))
        took = (parts.tool_name(part), end - start) if 0 < start <= end < 2**48 else None
        at = times.when(end, self._at)
        key = f"{entry.id}/{part['id']}"
        return Message(key, at, parts.result(part), model=_model(entry), tool=took)

    def _call(self, entry: Entry, number: int, step: list[Row]) -> Iterator[Call]:
        """The message repeats the tokens of its last step, and the cost of all."""
        whole = {} if number else entry.info
        usage = next((part for part in step if part.get("type") == "step-finish"), whole)
        spent = parts.spent(usage, is_old=bool(_OLD_RELEASE.match(self._session.release)))
        ending = _ending(entry)
        is_refused = ending and ending.status == "error" and not step
        if (spent.tokens or spent.dollars or is_refused) and not self._is_inherited:
            yield Call(f"{entry.id}/{number}", self._at, _model(entry), spent)

    def _summarized(self, entry: Entry) -> Iterator[Event]:
        """A summary counts once it is whole. Its request says where the kept tail starts."""
        for number, step in enumerate(_steps(entry)):
            yield from self._call(entry, number, step)
        is_whole = entry.info.get("finish") or rows.milliseconds(entry.info, "completed")
        if not is_whole or entry.info.get("error") or self._is_undone:
            return
        request, self._compaction = self._compaction, {}
        ids = (earlier.id for earlier in self._session.entries)
        tail = next((n for n, id_ in enumerate(ids) if id_ == request.get("tail_start_id")), None)
        self._context = [kept for kept in self._context if tail is not None and kept[0] >= tail]
        self._summary = [_ASKS_FOR_SUMMARY, parts.body("assistant", entry.parts_of("text"))]
        # A prompt that was too long for the model is sent again, as a copy.
        self._replayed = self._last_prompt if request.get("overflow") else ""
        keep = [key for _, key in self._context]
        yield Compaction(entry.id, self._at, "summary", keep, self._summary)
