"""Settles, before any is read, what the changed transcripts have to do with one another.

A line or call belongs to the session that has it already, or else to the oldest file with it.
"""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.claude_code import heads, state
from namzu_store.transfer.importers.claude_code.heads import PROTOCOL, Head, ref_of
from namzu_store.transfer.importers.claude_code.keys import Keys, Part, keys_of_each
from namzu_store.transfer.importers.events import FallbackTitle, WaitingTitle
from namzu_store.transfer.importers.source import EarlierImports, Unit


class Plan(Struct):
    """What `read` must know of other files. It holds for the bytes from `start` to `end`."""

    path: str
    head: Head | None = None
    start: int = 0
    end: int = 0
    repeated: dict[str, str] = {}
    """The session that each repeated call or user line belongs to."""
    stored: set[str] = set()
    """The calls and user lines that its own session has already, if `start` is not 0."""
    forked_from: str | None = None
    is_merged: bool = False
    """Whether the first release appended it to an earlier conversation with its id."""
    titles: list[FallbackTitle | WaitingTitle] = []


def group(changed: list[Unit], earlier: EarlierImports) -> list[list[Unit]]:
    """A transcript and its forks go together, since a fork's cost depends on the original's."""
    for unit in changed:
        unit.hint = plan = Plan(unit.files[0])
        with files.unless_unreadable():
            plan.end = os.path.getsize(plan.path)
            plan.head = heads.head_of(plan.path)
    units = sorted(changed, key=lambda unit: _age(unit.hint))
    plans = [unit.hint for unit in units]
    planner = _Planner(plans, earlier)  # first, since it wants the names that the files give
    parts = [_new_part(plan, earlier) for plan in plans]
    for plan, keys in zip(plans, keys_of_each(parts), strict=True):
        if keys:
            planner.take(plan, keys)
    planner.hand_out_summaries()
    families = defaultdict(list)
    for unit in units:
        head = unit.hint.head
        families[planner.family_of(head.name) if head else unit.name].append(unit)
    return list(families.values())


def _new_part(plan: Plan, earlier: EarlierImports) -> Part:
    """Also brings the plan in line with the session that is stored, if there is one."""
    since = files.START
    with files.unless_unreadable():
        if plan.head and earlier.has(ref_of(plan.head.renamed.name)):
            plan.head = plan.head.renamed
        if plan.head and earlier.has(ref := ref_of(plan.head.name)):
            last = state.load(earlier.bookmark(ref), plan.path)
            since = last.position if last else since
    plan.start = since.offset
    return Part(plan.path, since, plan.end - plan.start)


def _age(plan: Plan) -> tuple[object, ...]:
    """A copy may have all the times of its original, and then the longer file is taken for it."""
    head = plan.head
    if head is None:
        return True, True, "~", 0, plan.path
    return bool(head.forked_from), head.session != head.name, head.opened_at, plan.end, plan.path


class _Planner:
    """Takes the plans oldest first. Ids are kept as hashes, since there can be millions."""

    def __init__(self, plans: list[Plan], earlier: EarlierImports) -> None:
        self._earlier = earlier
        self._to_come = {plan.head.name for plan in plans if plan.head}
        self._roots: dict[str, str] = {}
        self._owners: dict[int, str] = {}
        self._lines: list[tuple[Plan, str, array[int]]] = []
        self._summaries: dict[str, tuple[Plan, str]] = {}
        self._joined: dict[str, str] = {}

    def take(self, plan: Plan, keys: Keys) -> None:
        head = plan.head
        for leaf, summary in keys.summaries.items():
            if leaf not in keys.said and leaf not in keys.answers:
                self._summaries.setdefault(leaf, (plan, summary))
        if head is None:
            return
        owners = self._owners_of(keys, head.name)
        if not plan.start and head.name not in owners.values() and self._is_another(head):
            head = head.renamed
        elif not plan.start and not head.has_parent and owners.get(head.root) == head.name:
            plan.is_merged = not head.agent and self._is_another(head)
        self._settle(plan, head, keys, owners)

    def _owners_of(self, keys: Keys, name: str) -> dict[str, str]:
        known = self._owners
        owners = {key: known[hash(key)] for key in (*keys.calls, *keys.said) if hash(key) in known}
        for key, holders in self._earlier.holders(PROTOCOL, keys.calls, keys.said).items():
            # Several have it only if the first release missed a repeat. Those to come give way.
            others = [other for other in holders if other not in self._to_come and other != name]
            owners[key] = others[0] if others else name if name in holders else holders[0]
        return owners

    def _is_another(self, head: Head) -> bool:
        """Whether the id is that of a conversation which began otherwise."""
        if self._earlier.has(ref_of(head.name)):
            return not self._earlier.has(head.root_ref)
        return self._roots.get(head.name, head.root) != head.root

    def _settle(self, plan: Plan, head: Head, keys: Keys, owners: dict[str, str]) -> None:
        plan.head, name = head, head.name
        self._to_come.discard(name)
        self._roots.setdefault(name, head.root)
        plan.repeated = {key: owner for key, owner in owners.items() if owner != name}
        if plan.start:
            plan.stored = owners.keys() - plan.repeated.keys()
        own = (keys.said | keys.calls.keys()) - keys.copied - plan.repeated.keys()
        self._owners.update(dict.fromkeys(map(hash, own), name))
        self._lines.append((plan, name, array("q", map(hash, keys.said | keys.answers))))
        plan.forked_from = head.forked_from or _nearest(head, keys.calls, plan.repeated)
        for original in {*plan.repeated.values(), plan.forked_from or name}:
            self._joined[self.family_of(name)] = self.family_of(original)

    def family_of(self, name: str) -> str:
        while (next_name := self._joined.get(name, name)) != name:
            name = next_name
        return name

    def hand_out_summaries(self) -> None:
        """A summary goes with its session's file if that is to be read, so as to come after it."""
        texts = {leaf: text for leaf, (_, text) in self._summaries.items()}
        texts = {**self._earlier.waiting_titles(), **texts}
        wanted = {hash(leaf): leaf for leaf in texts}
        if not wanted:
            return
        for plan, name, lines in self._lines:
            for found in filter(wanted.__contains__, lines):
                plan.titles.append(FallbackTitle(ref_of(name), texts[wanted.pop(found)]))
        left = [leaf for leaf in self._summaries if hash(leaf) in wanted]
        holders = self._earlier.holders(PROTOCOL, (), left) if left else {}
        for leaf in left:
            plan, text = self._summaries[leaf]
            if leaf in holders:
                plan.titles.append(FallbackTitle(ref_of(holders[leaf][0]), text))
            else:
                plan.titles.append(WaitingTitle(leaf, text))


def _nearest(head: Head, calls: Iterable[str], repeated: dict[str, str]) -> str | None:
    """A file that begins with a repeat is a fork of the last session that it repeats."""
    original = None if head.is_root_meta else repeated.get(head.root)
    for call in calls:
        if call not in repeated:
            break
        original = repeated[call]
    return original
