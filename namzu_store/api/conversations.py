"""What every adapter is built on. `namzu_store.adapters` exports it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from namzu_store import values
from namzu_store.api import arguments
from namzu_store.api.queries import scope_of
from namzu_store.api.view import View
from namzu_store.api.writer import checked_call
from namzu_store.dialects import foreign, text
from namzu_store.engine import reading, saved
from namzu_store.engine.finder import Finder, Place
from namzu_store.engine.mirror import Call, Copy, Mirror
from namzu_store.errors import InvalidInputError, NotFoundError
from namzu_store.format import drafts, ids, refs
from namzu_store.model import DataEntry, ExternalRef, Message, PathLike, RequestType, Session
from namzu_store.operations import conversations
from namzu_store.operations.conversations import Address, Steps
from namzu_store.waiting import is_cancellation

T = TypeVar("T")

_MAX_REQUEST = 1 << 20
_USAGE = tuple(checked_call.__kwdefaults__ or ())


class ReadableMessage(NamedTuple):
    """One message of a conversation's readable copy.

    Attributes:
        body: What `add_message` takes.
        id: The framework's own id for it, by which it can be replaced or removed later.
        model: The model that wrote it.
        usage: The arguments of `add_usage`, for each model call that made it.
        is_prompt: Whether it starts a turn. By default a user's message does. A system message
            that does shares its turn with the prompt that comes right after it.
        inherited: Whether it is a copy from elsewhere, which counts in no total.
        is_repeat: Whether it was counted before, here or in a child. It joins the last turn.
    """

    body: Message
    id: str | None = None
    model: str | None = None
    usage: Sequence[Mapping[str, Any]] = ()
    is_prompt: bool | None = None
    inherited: bool = False
    is_repeat: bool = False


def _message_id(given: str) -> str:
    return ids.id_of_name(arguments.text(given, "a message's id"), "message")


def _call(usage: Mapping[str, Any]) -> Call:
    if unknown := [key for key in usage if key not in _USAGE]:
        raise InvalidInputError(f"usage has no {unknown[0]!r:.60}: use {', '.join(_USAGE)}")
    return checked_call(**usage)


def _copy(given: ReadableMessage | Message) -> Copy:
    message = given if isinstance(given, ReadableMessage) else ReadableMessage(given)
    body, model = drafts.as_body(message.body), message.model
    return Copy(
        ids.new_id() if message.id is None else _message_id(message.id),
        body,
        text.is_prompt(body) if message.is_prompt is None else message.is_prompt,
        model and values.label(model, "a model's name", 256),
        [_call({"model": model, **call}) for call in message.usage],
        "repeat" if message.is_repeat else "inherited" if message.inherited else "own",
    )


class Change:
    """What one `Conversation.write` is to store. Nothing is written until its function returns.

    A `reset`, or a `remove` of named messages, takes effect first, and the rest in their order.

    Attributes:
        is_new: Whether the conversation has no session yet.
    """

    def __init__(self, saved: Callable[[], Iterator[DataEntry]], is_new: bool) -> None:
        self.is_new, self._saved = is_new, saved
        self._removals: list[Steps] = []
        self._steps: list[Steps] = []
        self._states: list[object] = []

    def _write(self, mirror: Mirror) -> None:
        for step in (*self._removals, *self._steps):
            step(mirror)
        mirror.finish(self._states)

    def _planned(self) -> Steps | None:
        return self._write if self._removals or self._steps or self._states else None

    def saved(self) -> Iterator[DataEntry]:
        """Iterate over what earlier writes saved, newest first. No other worker can add to it."""
        return self._saved()

    def save(self, state: Any) -> None:
        """Append some of the framework's own state.

        Args:
            state: Any JSON value. Keep text as text, so that `redact` finds it. A fork can end
                inside a write only if this is a dict with a list of `items`, and a list of
                `messages` that has each item's id as `add` returned it.
        """
        values.check(state, "state")
        self._states.append(state)

    def add(self, messages: Iterable[ReadableMessage | Message]) -> list[str]:
        """Add to the readable copy, and return the messages' ids.

        A prompt cancels a turn that waits, and any other message resumes it.

        Args:
            messages: Each is a `ReadableMessage`, or only its body.
        """
        copies = [_copy(message) for message in messages]
        self._steps += [partial(Mirror.add, message=copy) for copy in copies]
        return [copy.id for copy in copies]

    def replace(self, message: ReadableMessage) -> None:
        """Give a message of the readable copy another body.

        Args:
            message: The new body, with the message's id.
        """
        arguments.text(message.id, "a message's id")
        self._steps.append(partial(Mirror.replace, message=_copy(message)))

    def remove(self, message_ids: Iterable[str] | None) -> None:
        """Take messages out of the context. Transcripts keep them.

        Args:
            message_ids: The framework's ids, or those that `add` returned. None is all messages.
        """
        if message_ids is None:
            self._steps.append(Mirror.clear)
        elif gone := set(map(_message_id, arguments.listed(message_ids, str, "the ids"))):
            self._removals.append(partial(Mirror.remove, gone=gone))

    def reset(self, history: Iterable[ReadableMessage]) -> list[str]:
        """Make the context just these messages, as after time travel. It reads the whole log.

        Args:
            history: Each needs an id. Only those that the session never had count in totals.

        Returns:
            The messages' ids, as `add` does.
        """
        copies = [_copy(message) for message in history]
        self._removals = [partial(Mirror.reset, history=copies)]
        return [copy.id for copy in copies]

    def compact(self, summary: Iterable[Message], keep: Iterable[str]) -> None:
        """Make the context a summary and some of its messages. Transcripts keep the rest.

        It ends a wait, so call `wait` again if that goes on.

        Args:
            summary: The messages that stand for the rest, and for any earlier summary.
            keep: The ids of the messages that stay.
        """
        bodies = [drafts.as_body(body) for body in summary]
        kept = list(map(_message_id, arguments.listed(keep, str, "the ids")))
        self._steps.append(partial(Mirror.compact, summary=bodies, kept=kept))

    def add_usage(self, **call: Any) -> None:
        """Add a model call that belongs to no message to the last turn.

        Args:
            **call: The arguments of `SessionWriter.add_usage`.
        """
        self._steps.append(partial(Mirror.spend, call=_call(call)))

    def wait(self, reason: str, request: Mapping[str, Any] | None = None) -> None:
        """Show the last turn as waiting for a person, with a pending decision.

        Args:
            reason: Why, for people.
            request: What is asked, as for `Turn.pause`. Of one over 1 MiB only the type is kept.
        """
        asked = {"type": "user_question", **(request or {})}
        arguments.one_of(asked["type"], RequestType, "a request's type")
        values.check(asked, "request")
        if len(values.dumps(asked)) > _MAX_REQUEST:
            asked = {"type": asked["type"]}
        said = foreign.title(arguments.text(reason, "a reason")) or "waiting"
        self._steps.append(partial(Mirror.wait, reason=said, request=asked))

    def resume(self) -> None:
        """End a wait, if there is one, although there is no new message yet."""
        self._steps.append(Mirror.resume)

    def complete(self) -> None:
        """Show the last turn as completed, as after a retry that added no message."""
        self._steps.append(Mirror.complete)

    def fail(self, error: BaseException | str) -> None:
        """Show the last turn as failed. More of that turn, as after a retry, takes it back.

        Args:
            error: What went wrong. A cancelled task's error shows the turn as cancelled.
        """
        said = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
        is_cancelled = not isinstance(error, str) and is_cancellation(error)
        self._steps.append(partial(Mirror.fail, error=None if is_cancelled else said))

    def rename(self, title: str | None, *, derived: bool = False) -> None:
        """Give the session a title.

        Args:
            title: Any text. With None the start of the first prompt is shown again.
            derived: It was made by a model, and so gives way to any that a person chose.
        """
        line = foreign.title(arguments.optional(title, str, "the title") or "")
        self._steps.append(partial(Mirror.rename, title=line, derived=derived))

    def add_metadata(self, fields: Mapping[str, Any]) -> None:
        """Set some keys of the session's metadata, which lists can filter by, also when it is cold.

        Args:
            fields: The keys and their JSON values. Other keys stay.
        """
        checked = arguments.fields(fields, "the metadata")
        self._steps.append(partial(Mirror.add_metadata, fields=checked))


class Conversation:
    """A framework's conversation: its own state, exactly, and a readable copy of the messages.

    It holds no lock or file between calls, and threads may share it.

    Attributes:
        name: The framework's name for it.
        ref: The reference of its session. Give it to `add_ref` to make another session this one.
    """

    def __init__(
        self,
        store: View | Any,
        framework: str,
        name: str | tuple[str, ...],
        *,
        cwd: PathLike = ".",
        parent: "Conversation | None" = None,
        description: str | None = None,
    ) -> None:
        """Name a conversation. Nothing is read or written yet.

        Args:
            store: A store or a tenant's view, blocking or from `namzu_store.aio`.
            framework: The framework's name, which lists show as the agent. With `:state` at its
                end, this is state that conversations share, and retention leaves it alone.
            name: Its id for the conversation, or a tuple that ends with the id.
            cwd: The directory of the project that a new session goes to.
            parent: The conversation that a new session is a child of.
            description: A new child's task.
        """
        self._view = view_of(store)
        self._scope = scope_of(self._view)
        if not isinstance(name, str):
            arguments.listed(arguments.instance(name, tuple, "the name"), str, "the name")
        values.label(framework, "a framework's name", 256)
        self.name, self.ref = name, ExternalRef(framework, refs.joined(name))
        self._address: Address = Address(
            self.ref,
            self._scope.tenant.session_id(self.ref),
            arguments.path(cwd, "cwd"),
            parent._address if parent else None,  # noqa: SLF001
            description and foreign.title(description),
        )

    @classmethod
    def all(
        cls, store: View | Any, framework: str, prefix: tuple[str, ...] = (), *, cwd: PathLike = "."
    ) -> list[Self]:
        """List a framework's conversations, with children and those in cold storage.

        Args:
            store: A store or a tenant's view.
            framework: The framework's name.
            prefix: What their names start with, where those are tuples.
            cwd: As for a new `Conversation`.
        """
        view = view_of(store)
        start = refs.joined(prefix)[:-1] + "," if prefix else ""
        names: dict[str, str] = {}
        for name, session_id in view.refs(framework, start).items():
            known = names.get(session_id)
            if known is None or session_id in known:  # a fork's own id is only a stand-in
                names[session_id] = name
        return [cls(view, framework, refs.split(name), cwd=cwd) for name in names.values()]

    @property
    def id(self) -> str | None:
        """The id of its session, or None if it has none."""
        place = conversations.locate(self._scope, self._address)
        return place.id if place else None

    def session(self) -> Session | None:
        """Return its session as lists show it, without restoring it, or None."""
        session_id = self.id
        return self._view.get(session_id) if session_id else None

    def saved(self, *, restore: bool = True) -> Iterator[DataEntry]:
        """Iterate over what was saved, newest first. Only what you take is read.

        Args:
            restore: Bring it back from cold storage. A listing passes False, and then gets nothing
                of a cold conversation.
        """
        find = conversations.warm if restore else conversations.locate
        while (place := find(self._scope, self._address)) and not place.cold:
            try:
                yield from _saved(self._scope.home.finder, place, self.ref.protocol)
                return
            except NotFoundError:  # it was archived or deleted before it could be opened
                continue

    def write(self, plan: Callable[[Change], T]) -> T:
        """Store what a function puts into a `Change`, in one synced write, and return its result.

        It waits for other workers. If the function raises or changes nothing, nothing is written,
        and no session is started.

        Args:
            plan: It is called again if another worker starts the session first, so it must have
                no other effects. It must not write to other conversations.
        """
        finder, framework = self._scope.home.finder, self.ref.protocol

        def planned(place: Place | None) -> tuple[T, Steps | None]:
            change = Change(partial(_saved, finder, place, framework), is_new=place is None)
            return plan(change), change._planned()  # noqa: SLF001

        return conversations.write(self._scope, self._address, planned)

    def delete(self, check: Callable[[Iterator[DataEntry]], object] | None = None) -> None:
        """Delete it from the disk, with its history and its children.

        Args:
            check: Gets what was saved, newest first, when no worker can add to it any more. If it
                raises, the conversation stays.
        """
        if check:
            finder, framework = self._scope.home.finder, self.ref.protocol
            conversations.delete_checked(
                self._scope, self._address, lambda place: check(_saved(finder, place, framework))
            )
        elif session_id := self.id:
            self._view.delete(session_id, subtree=True, wait=conversations.WAIT)


def _saved(finder: Finder, place: Place | None, framework: str) -> Iterator[DataEntry]:
    return saved.data(reading.SessionLog(finder, place), framework) if place else iter(())


def view_of(store: object) -> View:
    """The blocking view, also of one from `namzu_store.aio`."""
    view = getattr(store, "blocking", store)
    if not isinstance(view, View):
        raise InvalidInputError(f"store must be of type View, not {store!r:.60}")
    return view
