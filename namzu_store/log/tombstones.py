"""A tombstone's lines, and whether its bundle is there and is this home's to remove."""

import os
from collections.abc import Iterator
from datetime import datetime

import msgspec

from namzu_store.errors import warn
from namzu_store.format import chain, drafts, skeleton
from namzu_store.format.chain import START, Draft
from namzu_store.format.records import Message
from namzu_store.format.state import State, Tombstone
from namzu_store.log import bundles, disk, layout
from namzu_store.log.reader import LogFile
from namzu_store.model import Problem

_WRITTEN_WITHIN = 5.0


def _identity(home: str) -> tuple[str, int]:
    return home, os.stat(f"{home}/{layout.PROJECTS}").st_ino


def lines(home: str, log: str, state: State, bundle: str) -> Iterator[bytes]:
    head = START
    for draft in _records(home, log, state, bundle):
        line, head = chain.link(draft, head, state.id or "", 1)
        yield line


def _records(home: str, path: str, state: State, bundle: str) -> Iterator[Draft]:
    messages = set()
    with LogFile(path) as log:
        for batch in log.batches():
            for record, offset in zip(batch.records, batch.offsets, strict=True):
                if isinstance(record, Message):
                    messages.add(record.message_id)
                if draft := skeleton.bone(log.fields_at(offset)):
                    yield draft
    yield drafts.titled(state.title or "", "derived")
    counts = state.head.seq, len(messages)
    stone = Tombstone(bundle, bundles.hash_of(bundle), *counts, state.updated_at, _identity(home))
    yield drafts.fact("tombstone", state.tenant_id, msgspec.to_builtins(stone))


def owns_bundle(home: str, path: str, state: State) -> bool:
    """Whether this is the home that made the bundle, perhaps renamed, and not a copy of it."""
    stone = state.tombstone
    if stone is None or not os.path.basename(stone.bundle).startswith(state.id or "/"):
        return False
    if stone.made_in is None:  # the first release's: copying it would have changed its ctime
        made = datetime.fromisoformat(state.updated_at).timestamp()
        return abs(os.stat(path).st_ctime - made) < _WRITTEN_WITHIN
    made_in, inode = stone.made_in
    return inode == _identity(home)[1] and (made_in == home or not os.path.exists(made_in))


def check_bundle(home: str, name: str, state: State) -> Iterator[Problem]:
    stone = state.tombstone
    if stone is None:
        return
    advice = "if it has moved, `namzu-index restore --from` takes its new path"
    try:
        if bundles.hash_of(stone.bundle) != stone.sha256:
            yield Problem(name, "bad_bundle", None, f"{stone.bundle} is not what was written")
    except OSError as error:
        disk.raise_if_passing(error)
        detail = f"{stone.bundle} cannot be read ({error.strerror}); {advice}"
        if os.path.isdir(os.path.dirname(stone.bundle)) or owns_bundle(
            home, f"{home}/{name}", state
        ):
            yield Problem(name, "missing_bundle", None, detail)
        else:  # a copy on another machine cannot be expected to reach the folder
            warn(f"{name} was archived by another copy of this home, and {detail}")
