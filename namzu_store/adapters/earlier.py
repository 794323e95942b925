"""What the adapters share: a conversation is a session that is opened for one call at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from namzu_store import (
    Body,
    DataEntry,
    ExternalRef,
    NotFoundError,
    RefusedError,
    SessionWriter,
    View,
)
from namzu_store.dialects.turns import TurnGrouper

WAIT = 120.0


class Conversation:
    """A framework's state goes into data records, exactly; `mirror` adds readable messages."""

    def __init__(self, store: View, ref: ExternalRef, cwd: str | os.PathLike[str]) -> None:
        self._store, self._ref, self._cwd = store, ref, cwd
        self.id = store.id_for(ref)

    def _writer(self) -> SessionWriter:
        while True:
            with suppress(NotFoundError):
                return self._store.resume(self.id, wait=WAIT, brief=True)
            try:
                return self._store.create_session(
                    self._cwd, ref=self._ref, agent=self._ref.protocol
                )
            except RefusedError as error:
                if error.reason != "exists":
                    raise

    @contextmanager
    def writing(self) -> Iterator[SessionWriter]:
        """Waits for any other worker. All that is written in the block goes out in one sync."""
        with self._writer() as session, session.batch():
            yield session

    def data(self) -> Iterator[DataEntry]:
        """Newest first."""
        with suppress(NotFoundError):
            yield from self._store.data(self.id, self._ref.protocol)

    def values(self) -> Iterator[Any]:
        return (item.value for item in self.data())

    def add(self, session: SessionWriter, value: object) -> None:
        session.add_data(self._ref.protocol, value)

    def delete(self) -> None:
        self._store.delete(self.id, subtree=True, wait=WAIT)


class Said(NamedTuple):
    """A message, and the other arguments of `add_usage` for each model call that made it."""

    body: Body
    is_prompt: bool
    model: str | None = None
    calls: Sequence[dict[str, Any]] = ()


def mirror(session: SessionWriter, messages: Iterable[Said]) -> list[str]:
    """Add messages as turns, and return their ids. What has no prompt continues the last turn."""
    message_ids, grouper = [], TurnGrouper(prompted=True)
    turns: list[list[Said]] = []
    for said in messages:
        if grouper.starts_turn(said.is_prompt) or not turns:
            turns.append([])
        turns[-1].append(said)
    for first, *rest in turns:
        model = next((said.model for said in (first, *rest) if said.model), "unknown")
        turn = session.turn(first.body, model=model, continues=not first.is_prompt)
        for said in (first, *rest):
            message_ids.append(turn.prompt_id if said is first else turn.add_message(said.body))
            for call in said.calls:
                turn.add_usage(**{"model": said.model, **call})
        turn.complete("")
    return message_ids
