"""A `BaseSessionService` for Google's Agent Development Kit."""

import json
import os
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, partial
from itertools import chain
from typing import Any

from namzu_store.adapters import extras

try:
    from google.adk.errors import StaleSessionError
    from google.adk.errors.already_exists_error import AlreadyExistsError
    from google.adk.errors.session_not_found_error import SessionNotFoundError
    from google.adk.events import Event, EventActions
    from google.adk.platform.time import get_time
    from google.adk.platform.uuid import new_uuid
    from google.adk.plugins.base_plugin import BasePlugin
    from google.adk.sessions import BaseSessionService, Session, State
    from google.adk.sessions.base_session_service import GetSessionConfig, ListSessionsResponse
except ModuleNotFoundError as error:
    raise extras.missing("google-adk", error) from error

from namzu_store import DamagedDataError, InvalidInputError, View, aio
from namzu_store.adapters import (
    Change,
    Conversation,
    adk_log,
    adk_readable,
    adk_shared,
    arguments,
    awaited,
)
from namzu_store.adapters.adk_plugin import UsagePlugin
from namzu_store.adapters.adk_shared import SharedState
from namzu_store.adapters.adk_state import Json

PROTOCOL = "google-adk"

_APP, _USER, _TEMP = State.APP_PREFIX, State.USER_PREFIX, State.TEMP_PREFIX
_NO_EVENTS = GetSessionConfig(num_recent_events=0)


def _lasting(state: Json) -> Json:
    return {key: value for key, value in state.items() if not key.startswith(_TEMP)}


def _own(state: Json) -> Json:
    return {key: value for key, value in state.items() if not key.startswith((_APP, _USER))}


def _as_json(state: Json) -> Json:
    """Without temp state. As ADK stores it: what JSON cannot hold becomes text."""
    if not (lasting := _lasting(state)):
        return {}
    dumped = EventActions(state_delta=lasting).model_dump_json(by_alias=True)
    return dict(json.loads(dumped)["stateDelta"])


def _item(event: Event) -> Json:
    delta = event.actions.state_delta
    temp = {"actions": {"state_delta": delta.keys() - _lasting(delta).keys()}}
    return {"event": json.loads(event.model_dump_json(exclude_none=True, exclude=temp))}


def _name(app_name: str, user_id: str, session_id: str) -> tuple[str, str, str]:
    for name, given in (("app_name", app_name), ("user_id", user_id), ("session_id", session_id)):
        arguments.require(given, str, name)
    return app_name, user_id, session_id.strip()


def _session(name: tuple[str, ...], loaded: adk_log.Loaded, shared: Json) -> Session:
    app_name, user_id, session_id = name
    return Session(
        app_name=app_name,
        user_id=user_id,
        id=session_id,
        state=loaded.state | shared,
        events=loaded.events,
        last_update_time=loaded.updated,
    )


def _briefly(conversation: Conversation) -> adk_log.Loaded | None:
    """For a listing, which has only the time of a session that is cold or damaged."""
    try:
        loaded = adk_log.load(adk_log.values_of(conversation.saved(restore=False)), _NO_EVENTS)
        is_damaged = False
    except DamagedDataError:  # `get_session` raises it
        loaded, is_damaged = None, True
    if not loaded and (row := conversation.session()) and (row.bundle or is_damaged):
        return adk_log.Loaded({}, [], datetime.fromisoformat(row.updated_at).timestamp())
    return loaded


class NamzuSessionService(BaseSessionService):
    """Keeps ADK's sessions, and the state of their apps and users. Give it to `Runner`."""

    def __init__(self, store: View | aio.View, *, cwd: str | os.PathLike[str] = ".") -> None:
        """Make the service. It holds no lock or file between calls.

        Args:
            store: A store, or a tenant's view of one.
            cwd: The directory of the project that new sessions go to.
        """
        self._view, self._cwd = arguments.require_home(store, cwd), cwd

    def _conversation(self, name: tuple[str, ...]) -> Conversation:
        return Conversation(self._view, PROTOCOL, name, cwd=self._cwd)

    def _shared(self, *name: str) -> SharedState:
        """A name ends with the prefix of its keys, so that `show` takes no user for a session."""
        conversation = Conversation(self._view, f"{PROTOCOL}:state", name, cwd=self._cwd)
        return SharedState(conversation, self._conversation)

    def _shared_by(self, name: tuple[str, ...]) -> dict[str, SharedState]:
        return {_APP: self._shared(name[0], _APP), _USER: self._shared(*name[:2], _USER)}

    def _read_shared(self, name: tuple[str, ...]) -> Json:
        app, user = self._shared_by(name).values()
        return app.read() | user.read()

    def _deltas(self, name: tuple[str, ...], delta: Json) -> list[tuple[SharedState, Json]]:
        if len(_own(delta)) == len(delta):
            return []
        return [
            (state, part)
            for prefix, state in self._shared_by(name).items()
            if (part := {key: value for key, value in delta.items() if key.startswith(prefix)})
        ]

    def plugin(self) -> BasePlugin:
        """Return a plugin for your `App`, which records what events do not tell.

        That is the usage of agents that run as an `AgentTool`, and the name of a model that gives
        none in its responses.
        """
        return UsagePlugin(lambda one: self._conversation((one.app_name, one.user_id, one.id)))

    async def create_session(
        self,
        *,
        app_name: str,
        user_id: str,
        state: dict[str, Any] | None = None,
        session_id: str | None = None,
    ) -> Session:
        """Start a session and return it. An id that is taken raises ADK's `AlreadyExistsError`.

        Args:
            app_name: The app that it belongs to.
            user_id: The user that it belongs to.
            state: Its first state. Keys that start with `app:` or `user:` change what is shared.
            session_id: Its id. By default a new one is made.
        """
        name = _name(app_name, user_id, session_id or "")
        name = (app_name, user_id, name[2] or new_uuid())
        arguments.require(state or {}, dict, "state")
        if not all(isinstance(key, str) for key in state or {}):
            raise InvalidInputError("state must have only keys of type str")
        given, now = _as_json(state or {}), get_time()

        def check(last: Json | None) -> None:
            if last:
                raise AlreadyExistsError(f"Session with id {name[2]} already exists.")

        def create() -> Session:
            entry, deltas = adk_log.first(_own(given), now), self._deltas(name, given)
            adk_shared.write(self._conversation(name), deltas, check, lambda *_: entry)
            return _session(name, adk_log.Loaded(_own(given), [], now), self._read_shared(name))

        return await awaited(create)

    async def get_session(
        self,
        *,
        app_name: str,
        user_id: str,
        session_id: str,
        config: GetSessionConfig | None = None,
    ) -> Session | None:
        """Return a session with its app's and user's state, or None. A cold one is restored.

        Args:
            app_name: The app that it belongs to.
            user_id: The user that it belongs to.
            session_id: Its id.
            config: Which of its events to return. By default, all.
        """
        name, wanted = _name(app_name, user_id, session_id), config or GetSessionConfig()
        arguments.require(wanted, GetSessionConfig, "config")

        def get() -> Session | None:
            loaded = adk_log.load(adk_log.values_of(self._conversation(name).saved()), wanted)
            return _session(name, loaded, self._read_shared(name)) if loaded else None

        return await awaited(get)

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        """Return what a user's sessions share, without `user:` before the keys.

        Args:
            app_name: The app.
            user_id: The user.
        """
        state = await awaited(self._shared_by(_name(app_name, user_id, ""))[_USER].read)
        return {key.removeprefix(_USER): value for key, value in state.items()}

    async def list_sessions(
        self, *, app_name: str, user_id: str | None = None
    ) -> ListSessionsResponse:
        """List sessions without their events, the last updated last.

        Nothing is restored, so a cold or damaged session comes without its own state.

        Args:
            app_name: The app.
            user_id: The user. By default, all of the app's.
        """
        name = _name(app_name, "" if user_id is None else user_id, "")
        found = await awaited(lambda: list(self._listed(name[: 1 if user_id is None else 2])))
        found.sort(key=lambda session: (session.last_update_time, session.user_id, session.id))
        return ListSessionsResponse(sessions=found)

    def _listed(self, prefix: tuple[str, ...]) -> Iterator[Session]:
        @cache
        def shared(*name: str) -> str:
            """As text, since each session gets values of its own."""
            return json.dumps(self._shared(*name).read(restore=False))

        for conversation in Conversation.all(self._view, PROTOCOL, prefix):
            name = tuple(conversation.name)
            if loaded := _briefly(conversation):
                app, user = json.loads(shared(name[0], _APP)), json.loads(shared(*name[:2], _USER))
                yield _session(name, loaded, app | user)

    async def delete_session(self, *, app_name: str, user_id: str, session_id: str) -> None:
        """Delete a session from the disk, if there is one. Its app's and user's state stay.

        Args:
            app_name: The app that it belongs to.
            user_id: The user that it belongs to.
            session_id: Its id.
        """
        name = _name(app_name, user_id, session_id)

        def delete() -> None:
            self._read_shared(name)  # settles what only this session's log can vouch for
            self._conversation(name).delete()

        await awaited(delete)

    async def append_event(self, session: Session, event: Event) -> Event:
        """Store an event and its changes to the state, and apply them to the session object.

        Args:
            session: As for `append_events`.
            event: The event. A partial one is not stored.
        """
        return (await self._append(session, [event]))[0]

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Store events and their changes to the state, all or none, and return them.

        Args:
            session: If it was updated since it was read, ADK's `StaleSessionError` is raised, and
                if it is gone, `SessionNotFoundError`.
            events: The events. Partial ones are not stored.
        """
        return await self._append(session, events)

    def __init_subclass__(cls, **options: Any) -> None:
        """A batch must not go round a subclass's own `append_event`."""
        super().__init_subclass__(**options)
        if "append_event" in vars(cls) and cls.append_events is NamzuSessionService.append_events:
            cls.append_events = BaseSessionService.append_events  # type: ignore[method-assign]

    async def _append(self, session: Session, events: list[Event]) -> list[Event]:
        arguments.require(session, Session, "session")
        arguments.require(events, list, "events")
        for event in events:
            arguments.require(event, Event, "event")
        if not (whole := [event for event in events if not event.partial]):
            return list(events)
        write, is_stored = self._writing(session, whole), False

        def store() -> None:
            nonlocal is_stored
            write()
            is_stored = True

        try:
            await awaited(store)
        finally:
            if is_stored:  # also in a cancelled task, or its last events would be refused as stale
                session.last_update_time = whole[-1].timestamp
                for event in whole:
                    await super().append_event(session, event)
        return list(events)

    def _writing(self, session: Session, events: list[Event]) -> Callable[[], None]:
        """The blocking call that stores the events as they are now."""
        name = _name(session.app_name, session.user_id, session.id)
        items, steps, delta = [], [], dict[str, Any]()
        for number, event in enumerate(events):
            delta |= (changed := _as_json(event.actions.state_delta))
            items.append(_item(event) | {"delta": _own(changed)})
            before = chain(reversed(events[:number]), reversed(session.events))
            steps.append(adk_readable.shown(event, before))

        def check(last: Json | None) -> None:
            if last is None:
                raise SessionNotFoundError(f"Session {session.id} not found.")
            if adk_log.updated(last) > session.last_update_time:
                raise StaleSessionError(
                    f"Session {session.id} was updated after it was read. Get it again."
                )

        def plan(change: Change, last: Any, earlier: Iterator[Json]) -> Json:
            asks = last["items"][-1].get("asks", []) if last["items"] else []
            history = cache(lambda: adk_log.history(adk_log.values_of(change.saved())))
            written = adk_readable.write(change, steps, asks, history)
            entry = {
                "items": [
                    it | {"asks": asks} for it, (_, asks) in zip(items, written, strict=True)
                ],
                "messages": [message_id for message_id, _ in written],
            }
            return adk_log.following(last, earlier, entry)

        conversation = self._conversation(name)
        return partial(adk_shared.write, conversation, self._deltas(name, delta), check, plan)
