"""A LangGraph thread as data records, read from the newest back and no further than needed.

Each holds one change: a checkpoint, a task's writes, or checkpoints that were dropped. It has
`n`, its number, and `high`, the highest checkpoint id named so far. Ids rise with time, so
nothing about a checkpoint lies behind a change whose `high` is lower than its id.

The other fields are for the readable copy. A root's checkpoint has `context`, the number of its
messages, if the copy has just those under their keys. One that `update_state` made of a stopped
run has `stopped`, the checkpoint whose writes say why. From a task's interrupt or error to the
root's next checkpoint, each change has `halted`. `subgraphs.py` writes and reads the rest.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct

from namzu_store.dialects import deltas

Record = dict[str, Any]
Typed = tuple[str, bytes]
Key = tuple[str, str]
"""(namespace, checkpoint id)"""

# Values are stored whole again once the log since they last were is this many times their
# size. Loading then reads a bounded multiple of what it returns, and the log stays linear.
_CHAIN_FACTOR = 8
_CHANGE_COST = 2000


def pack(typed: Typed) -> list[str]:
    return [typed[0], b64encode(typed[1]).decode()]


def unpack(packed: list[str]) -> Typed:
    return packed[0], b64decode(packed[1])


class Values(Struct):
    """A checkpoint's serialised channels. `token` tells its change from every other."""

    token: str
    channels: dict[str, Typed]
    since_whole: int

    def loaded(self, load: Callable[[Typed], Any]) -> dict[str, Any]:
        return {name: load(typed) for name, typed in self.channels.items()}


class Found(Struct):
    change: Record | None = None
    writes: list[Record] = []


def is_root_checkpoint(change: Record) -> bool:
    return "token" in change and not change["ns"]


def written(change: Record, channel: str) -> list[Typed]:
    return [unpack(value) for _, name, value in change["writes"] if name == channel]


def stamped(last: Record | None, change: Record) -> Record:
    before = last or {"n": 0, "high": ""}
    if "halted" in before and not is_root_checkpoint(change):
        change = change | {"halted": True}
    return change | {"n": before["n"] + 1, "high": max(before["high"], change.get("id", ""))}


def channel_fields(channels: dict[str, Typed], base: Values | None, n: int) -> tuple[Record, int]:
    """The fields that store channels, and the number of the change where their chain starts."""
    size = sum(len(data) for _, data in channels.values())
    if base and (n - base.since_whole) * _CHANGE_COST > _CHAIN_FACTOR * size:
        base = None
    earlier = base.channels if base else {}
    stored = {
        name: [kind, deltas.encode(earlier.get(name, ("", b""))[1], data)]
        for name, (kind, data) in channels.items()
    }
    since = base.since_whole if base else n
    return {"channels": stored, "base": base and base.token, "since": since}, since


def values_of(change: Record, older: Iterable[Record], known: Values | None) -> Values:
    """`older` are the changes behind this one; `known` saves reading back to a whole copy."""
    if known and known.token == change["token"]:
        return known
    chain, behind = [change], iter(older)
    while (base := chain[-1]["base"]) and not (known and known.token == base):
        chain.append(next(earlier for earlier in behind if earlier.get("token") == base))
    start = known.channels if known and chain[-1]["base"] else {}
    buffers = {name: bytearray(data) for name, (_, data) in start.items()}
    for link in reversed(chain):
        buffers = {name: buffers.get(name, bytearray()) for name in link["channels"]}
        for name, (_, delta) in link["channels"].items():
            deltas.apply(buffers[name], delta)
    channels = {
        name: (kind, bytes(buffers[name])) for name, (kind, _) in change["channels"].items()
    }
    return Values(change["token"], channels, change["since"])


def gather(changes: Iterable[Record]) -> Iterator[tuple[Record, dict[Key, Found]]]:
    """After each change, newest first, what is known of each checkpoint that was not dropped."""
    found: dict[Key, Found] = {}
    dropped: set[Key] = set()
    for change in changes:
        dropped.update((namespace, key) for namespace, key in change.get("dropped", ()))
        if "id" in change and (change["ns"], change["id"]) not in dropped:
            about = found.setdefault((change["ns"], change["id"]), Found())
            if "writes" in change:
                about.writes.append(change)
            else:
                about.change = about.change or change
        yield change, found


def find(changes: Iterable[Record], namespace: str, wanted: str | None) -> Found | None:
    """One checkpoint by its id, or else the namespace's highest."""
    best, found = wanted, dict[Key, Found]()
    for change, found in gather(changes):
        if best and change["high"] < best:
            break
        stands = (
            change.get("ns") == namespace and found.get((namespace, change["id"]), Found()).change
        )
        if stands and not wanted:
            best = max(best or "", change["id"])
    about = found.get((namespace, best or ""))
    return about if about and about.change else None


def everything(changes: Iterable[Record]) -> dict[Key, Found]:
    found: dict[Key, Found] = {}
    for _, found in gather(changes):  # noqa: B007 - the last one is wanted
        pass
    return {key: about for key, about in found.items() if about.change}


def pending_writes(newest_first: list[Record]) -> list[tuple[str, str, Typed]]:
    """A task's first write at an index stands; errors and interrupts (below 0) take the last."""
    writes: dict[tuple[str, int], tuple[str, str, Typed]] = {}
    for change in reversed(newest_first):
        for index, channel, value in change["writes"]:
            if index < 0 or (change["task"], index) not in writes:
                writes[change["task"], index] = change["path"], channel, unpack(value)
    ordered = sorted(writes.items(), key=lambda write: (write[1][0], *write[0]))
    return [(task, channel, value) for (task, _), (_, channel, value) in ordered]
