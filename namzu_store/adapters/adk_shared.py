"""ADK's app and user state, which change together with a session although each has its own log.

A change is first saved as an offer, which has no effect. The session's own write then names the
offer, and is the commit. Last the offer is settled: it becomes part of the state, or is dropped.
Whoever meets an offer that its writer has not settled asks the session, and settles it.
"""

import time
import uuid
from collections.abc import Callable, Iterator
from itertools import chain, takewhile

from namzu_store import DataEntry
from namzu_store.adapters import Change, Conversation, adk_state
from namzu_store.adapters.adk_log import values_of
from namzu_store.adapters.adk_state import Json

Sessions = Callable[[tuple[str, ...]], Conversation]
"""Gives the conversation of a session's name."""

_OFFER_SECONDS = 600  # longer than a writer can wait for its three logs


def _is_committed(offer: Json, saved: Iterator[DataEntry]) -> bool:
    since = takewhile(lambda entry: entry.seq > offer["after"], saved)
    return any(entry.value.get("offer") == offer["id"] for entry in since)


class SharedState:
    """The state of one app, or of one of its users."""

    def __init__(self, conversation: Conversation, sessions: Sessions) -> None:
        self._conversation, self._sessions = conversation, sessions

    def read(self, *, restore: bool = True) -> Json:
        """Without `restore`, nothing is taken out of cold storage."""
        entries = values_of(self._conversation.saved(restore=restore))
        if (last := next(entries, None)) is None:
            return {}
        if verdicts := self.verdicts(last["open"], restore=restore):
            self.settle(verdicts)
            return adk_state.read(values_of(self._conversation.saved()))
        return adk_state.read(chain([last], entries))

    def verdicts(self, offers: list[Json], *, restore: bool = True) -> dict[str, bool]:
        """Whether each offer was committed. One that still may be is left out."""
        found = {offer["id"]: self._verdict(offer, restore) for offer in offers}
        return {key: verdict for key, verdict in found.items() if verdict is not None}

    def _verdict(self, offer: Json, restore: bool) -> bool | None:
        session = self._sessions(tuple(offer["name"]))
        if _is_committed(offer, session.saved(restore=restore)):
            return True
        if not restore or time.time() <= offer["until"]:
            return None
        # Under the lock, since its writer may have looked at the time just before it ran out.
        return session.write(lambda change: _is_committed(offer, change.saved()))

    def offer(self, offer: Json) -> list[Json]:
        """Returns the offers that were open before it."""

        def add(change: Change) -> list[Json]:
            entries = values_of(change.saved())
            last = next(entries, None)
            earlier: list[Json] = last["open"] if last else []
            entry = {"items": [], "open": [*earlier, offer]}
            change.save(adk_state.following(last, entries, entry))
            return earlier

        return self._conversation.write(add)

    def settle(self, verdicts: dict[str, bool]) -> None:
        def close(change: Change) -> None:
            entries = values_of(change.saved())
            last = next(entries, None)
            offers = last["open"] if last else []
            left = [offer for offer in offers if offer["id"] not in verdicts]
            if len(left) < len(offers):
                items = [{"delta": one["delta"]} for one in offers if verdicts.get(one["id"])]
                change.save(adk_state.following(last, entries, {"items": items, "open": left}))

        self._conversation.write(close)


def write(
    session: Conversation,
    deltas: list[tuple[SharedState, Json]],
    check: Callable[[Json | None], None],
    plan: Callable[[Change, Json | None, Iterator[Json]], Json],
) -> None:
    """Write to a session and change shared states, all or none.

    `check` gets the session's last entry, and raises if the write is refused. `plan` also gets the
    entries before that one, and returns the entry to save.
    """
    offer: Json = {}
    if deltas:
        seen = next(session.saved(), None)
        check(seen.value if seen else None)
        offer = {"id": str(uuid.uuid4()), "name": list(session.name)}
        offer |= {"after": seen.seq if seen else 0, "until": time.time() + _OFFER_SECONDS}
    earlier = [(state, state.offer(offer | {"delta": delta})) for state, delta in deltas]
    is_planned = False

    def commit(change: Change) -> None:
        nonlocal is_planned
        is_planned, entries = False, values_of(change.saved())
        check(last := next(entries, None))
        if offer and time.time() > offer["until"]:
            raise TimeoutError(f"nothing was stored: the write to {session.name} took too long")
        change.save(plan(change, last, entries) | ({"offer": offer["id"]} if offer else {}))
        is_planned = True

    try:
        session.write(commit)
    except Exception:
        if not is_planned:  # otherwise only the session's log can tell
            for state, _ in earlier:
                state.settle({offer["id"]: False})
        raise
    for state, others in earlier:
        state.settle(state.verdicts(others) | {offer["id"]: True})
