"""Codex's rollouts. A thread is a session, and may span several of them.

`folders` finds the files, `rollouts` reads their lines, and `threads` turns those into events.
"""

from collections.abc import Iterator

from namzu_store.model import ExternalRef, Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.codex import folders, rollouts
from namzu_store.transfer.importers.codex.folders import Hint
from namzu_store.transfer.importers.codex.rollouts import Rollout
from namzu_store.transfer.importers.codex.threads import Thread
from namzu_store.transfer.importers.events import Found, Parent, SourceSession, Unknown
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit

PROTOCOL = "codex"


def group(changed: list[Unit], earlier: EarlierImports) -> list[list[Unit]]:
    """Copies of a thread under other file names go together.

    Each hint is cut down to the rollouts that its unit needs, since it is sent to a worker.
    """
    groups: dict[str, list[Unit]] = {}
    for unit in changed:
        hint: Hint = unit.hint
        own = [rollout for path in unit.files if (rollout := _peek(path))]
        needed, pending = dict[str, str](), list(own)
        while pending:
            rollout = pending.pop()
            for wanted in (rollout.base and rollout.base.rollout, rollout.original):
                if wanted and wanted not in needed and wanted in hint.paths:
                    needed[wanted] = hint.paths[wanted]
                    pending += filter(None, [_peek(needed[wanted])])
        unit.hint = Hint(hint.name, needed)
        groups.setdefault(own[0].thread if own else unit.name, []).append(unit)
    return list(groups.values())


def _peek(path: str) -> Rollout | None:
    """What is wrong with the file is reported when it is read."""
    with files.unless_unreadable():
        return rollouts.describe(path, [])
    return None


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    threads: dict[str, dict[str, Rollout]] = {}
    for path in unit.files:
        if rollout := rollouts.describe(path, problems):
            threads.setdefault(rollout.thread, {}).setdefault(rollout.id, rollout)
    for by_id in threads.values():
        own = sorted(by_id.values(), key=lambda one: (one.id != one.thread, one.at, one.id))
        if any(rollout.has_messages for rollout in own):
            yield _session(own[0], Thread(own, unit.hint, problems))
        else:  # its messages may be of a kind that is new
            events = Thread(own, unit.hint, []).events()
            yield from (event for event in events if isinstance(event, Unknown))


def _session(first: Rollout, thread: Thread) -> SourceSession:
    parent = forked_from = None
    if first.spawner:
        parent = Parent(ExternalRef(PROTOCOL, first.spawner), first.at, description=first.nickname)
    elif first.original:
        forked_from = ExternalRef(PROTOCOL, first.original)
    return SourceSession(
        ref=ExternalRef(PROTOCOL, first.thread),
        cwd=first.cwd or "/unknown",
        at=first.at,
        agent=PROTOCOL,
        parent=parent,
        forked_from=forked_from,
        events=thread.events,
        resume=thread.resume,
    )


SOURCE = Source(folders.default_path, folders.find, read, group)
