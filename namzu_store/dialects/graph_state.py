"""Erases text from the LangGraph adapter's records, whose state is in deltas of packed bytes."""

from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Any

import msgspec

from namzu_store.dialects import deltas
from namzu_store.dialects.eraser import Eraser

NAME = "langgraph"
_Channels = dict[str, bytes]


class _Change(msgspec.Struct):
    n: int
    high: str
    ns: str = ""
    token: str = ""
    base: str | None = None
    channels: dict[str, tuple[str, deltas.Delta]] = {}
    checkpoint: tuple[str, str] | None = None
    metadata: tuple[str, str] | None = None
    writes: list[tuple[int, str, tuple[str, str]]] = []


class GraphState:
    """Takes one log's changes, oldest first.

    A text can lie across deltas, and its bytes can be copied into others that are innocent. So
    each value is put together, erased, and taken apart again.
    """

    def __init__(self, eraser: Eraser) -> None:
        self._eraser = eraser
        self._reach = eraser.needles.reach
        self._changes: dict[str, _Change] = {}
        self._latest: dict[str, tuple[str, _Channels]] = {}
        self._erased: set[tuple[str | None, str]] = set()
        self._new_tokens: dict[str | None, str] = {}

    def erase(self, fields: Any) -> bool:
        """In place. False if this is no record of the adapter's."""
        try:
            change = msgspec.convert(fields, _Change)
        except msgspec.ValidationError:
            return False
        names = [fields.get(name) for name in ("id", "ns", "task", "path")]
        names += [*change.channels, *(channel for _, channel, _ in change.writes)]
        self._eraser.keep(names, "a name or an id in a graph; delete the session")
        packed = [fields[name] for name in ("checkpoint", "metadata") if fields.get(name)]
        packed += [value for _, _, value in fields.get("writes", ())]
        kinds = [kind for kind, _ in (*packed, *change.channels.values())]
        if any("+" in kind for kind in kinds):  # as in msgpack+aes
            self._eraser.obstacles.add("its LangGraph state is encrypted, and cannot be searched")
            return True
        try:
            for value in packed:
                value[1] = b64encode(self._eraser.packed(b64decode(value[1]))).decode()
            if change.token:
                self._erase_channels(change, fields)
        except (ValueError, LookupError):
            self._eraser.obstacles.add("its LangGraph state cannot be read")
        return True

    def _values(self, token: str | None, namespace: str) -> _Channels:
        """As they were stored."""
        known, values = self._latest.get(namespace, ("", {}))
        chain = []
        while token and token != known:
            chain.append(self._changes[token])
            token = chain[-1].base
        values = values if token else {}
        for change in reversed(chain):
            values = _applied(change, values)
        return values

    def _erase_channels(self, change: _Change, fields: dict[str, Any]) -> None:
        before = self._values(change.base, change.ns)
        values = _applied(change, before)
        self._changes.setdefault(change.token, change)
        self._latest[change.ns] = change.token, values
        for name, (_, delta) in change.channels.items():
            if (change.base, name) in self._erased or self._is_added(values[name], delta):
                base, erased = map(self._eraser.packed, (before.get(name, b""), values[name]))
                fields["channels"][name][1] = deltas.encode(base, erased)
                if erased != values[name]:
                    self._erased.add((change.token, name))
                    # A saver keeps the values that it last saw, and knows them by their token.
                    self._new_tokens[change.token] = sha256(change.token.encode()).hexdigest()[:16]
        if change.base in self._new_tokens:
            fields["base"] = self._new_tokens[change.base]
        fields["token"] = self._new_tokens.get(change.token, change.token)

    def _is_added(self, value: bytes, delta: deltas.Delta) -> bool:
        """What the base did not hold must touch new bytes, or a seam between two copies."""
        trial, start = Eraser(self._eraser.needles), 0
        for part in delta:
            end = start + (len(b64decode(part)) if isinstance(part, str) else 0)
            trial.packed(value[max(start - self._reach, 0) : end + self._reach])
            start = end if isinstance(part, str) else start + part[1] - part[0]
        return bool(trial.marks)


def _applied(change: _Change, before: _Channels) -> _Channels:
    values = {}
    for name, (_, delta) in change.channels.items():
        deltas.apply(value := bytearray(before.get(name, b"")), delta)
        values[name] = bytes(value)
    return values
