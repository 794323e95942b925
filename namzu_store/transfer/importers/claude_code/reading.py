"""Reads a transcript whole, or only its end, and says where the next import can go on."""

from collections.abc import Iterator, Mapping

from namzu_store.dialects import foreign
from namzu_store.dialects.claude import Line
from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.claude_code import kinds, state
from namzu_store.transfer.importers.claude_code.families import Plan
from namzu_store.transfer.importers.claude_code.heads import PROTOCOL, Head, ref_of
from namzu_store.transfer.importers.claude_code.keys import keys_of
from namzu_store.transfer.importers.claude_code.state import Saved, State
from namzu_store.transfer.importers.claude_code.transcript import Transcript
from namzu_store.transfer.importers.claude_code.tree import Node, Tree
from namzu_store.transfer.importers.events import (
    Bookmark,
    Compaction,
    Context,
    Event,
    Message,
    Title,
)
from namzu_store.transfer.importers.source import EarlierImports

_LONGEST_TAIL = 32 << 20  # its events are held until all is known to follow on


class Reading:
    def __init__(
        self, plan: Plan, head: Head, problems: list[Problem], earlier: EarlierImports
    ) -> None:
        self._plan, self._head, self._problems, self._earlier = plan, head, problems, earlier

    def events(self) -> Iterator[Event]:
        repeated = self._repeated_anywhere()
        whole = self._pass(repeated, None, self._problems)
        compacted: set[str] = set()
        recent: list[str] = []
        for event in whole.events():
            if type(event) is Message:
                recent.append(event.message_key or event.key)
            elif type(event) is Compaction:
                compacted.update(recent)
                recent = []
            yield event
        keep = _keys(whole.branch)
        if keep == recent:  # nothing was left behind
            return
        # What a compaction took out can come back only as bodies, which go before all that is kept.
        cut = max((number for number, key in enumerate(keep, 1) if key in compacted), default=0)
        again = self._pass(repeated, None, []).events() if cut else ()
        wanted = set(keep[:cut])
        bodies = {
            key: event.body
            for event in again
            if isinstance(event, Message) and (key := event.message_key or event.key) in wanted
        }
        yield Context(keep[cut:], [bodies[key] for key in keep[:cut] if key in bodies])

    def resume(self, data: bytes) -> list[Event] | None:
        plan, saved = self._plan, state.load(data, self._plan.path)
        if saved is None or saved.position.offset != plan.start:
            return None
        if plan.end - saved.end.offset > _LONGEST_TAIL:
            return None
        problems: list[Problem] = []
        tail = self._pass(plan.repeated, saved, problems)
        events = list(tail.events())
        if not tail.follows_on():
            return None
        self._problems += problems
        return events

    def _pass(
        self, repeated: Mapping[str, str], saved: Saved | None, problems: list[Problem]
    ) -> "_Pass":
        def inherited_cost(calls: set[str]) -> dict[str, float]:
            originals = {*repeated.values(), self._plan.forked_from or ""} - {""}
            return self._earlier.cost_of(map(ref_of, sorted(originals)), calls)

        tree = Tree(is_agent=bool(self._head.agent), is_part=saved is not None)
        start = saved.state if saved else State(self._head.at)
        return _Pass(self._plan, saved, Transcript(start, tree, repeated, inherited_cost), problems)

    def _repeated_anywhere(self) -> dict[str, str]:
        """The plan leaves out what lies before the bookmark, whose owners are all stored."""
        plan, name = self._plan, self._head.name
        saved = state.load(self._earlier.bookmark(ref_of(name)), plan.path) if plan.start else None
        if not plan.start or (saved and not saved.state.has_inherited):
            return plan.repeated
        keys = keys_of(plan.path)
        holders = self._earlier.holders(PROTOCOL, keys.calls, keys.said)
        return {key: of[0] for key, of in holders.items() if name not in of} | plan.repeated


class _Pass:
    """One reading of the file, from its start or from what was `saved`."""

    def __init__(
        self, plan: Plan, saved: Saved | None, transcript: Transcript, problems: list[Problem]
    ) -> None:
        self._plan, self._saved, self._problems = plan, saved, problems
        self._transcript, self._tree = transcript, transcript.tree
        self._summaries: list[tuple[str, str]] = []
        self._repeats_stored = False
        self.branch: list[Node] = []

    def events(self) -> Iterator[Event]:
        plan, transcript = self._plan, self._transcript
        since = self._saved.position if self._saved else files.START
        new_from, end = self._saved.end.offset if self._saved else 0, (since.offset, since.line)
        # What follows the plan's end was written since that was made.
        for run in files.runs(plan.path, Line, self._problems, since, plan.end):
            for record in run:
                line, end = record.value, record.end
                if line.type not in kinds.IN_TREE:
                    self._note_title(line)
                    yield from kinds.unknown(line) if record.start[0] >= new_from else ()
                elif not isinstance(line.message, dict) and line.speaks:
                    why = f"a {line.type} line with no message"
                    files.report(self._problems, plan.path, record.line, why)
                    continue
                elif new_from and record.start[0] >= new_from and line.speaks:
                    self._note_repeat(line)
                transcript.take(line, record.start)
            yield from transcript.ready
            transcript.ready = []
        transcript.finish()
        self.branch = self._tree.branch()
        yield from transcript.ready
        yield from self._ending(end)

    def _note_title(self, line: Line) -> None:
        title, current = line.title(), self._transcript.state
        if title and (leaf := foreign.text(line.leaf_uuid)) and line.type == "summary":
            self._summaries.append((leaf, foreign.title(title[1])))
        elif title and title[0] >= current.title[0]:
            current.title = title[0], foreign.title(title[1])

    def _note_repeat(self, line: Line) -> None:
        call = foreign.text(line.message, "id") if line.type == "assistant" else None
        key = call or line.uuid
        is_here = key in self._transcript.tokens or key in self._tree.nodes
        self._repeats_stored |= key in self._plan.stored and not is_here

    def _ending(self, end: tuple[int, int]) -> Iterator[Event]:
        transcript, mark, path = self._transcript, self._transcript.mark, self._plan.path
        own = [summary for leaf, summary in self._summaries if leaf in self._tree.nodes]
        title = transcript.state.title
        title = (0, own[-1]) if own and title[0] <= 0 else title
        if mark and self._is_live_from(mark.uuid):
            mark.state.title = title
            saved = Saved(files.position(path, mark.place), files.position(path, end), mark.state)
            transcript.held.insert(mark.held, Bookmark(state.dump(saved)))
        yield from transcript.held
        yield Title(title[1])

    def _is_live_from(self, uuid: str) -> bool:
        """Whether every message from this line on is in the context, and the context ends there."""
        live = set(map(id, self.branch))
        for key, node in reversed(self._tree.nodes.items()):
            if node.keys and id(node) not in live:
                return False
            if key == uuid:
                return True
        return False

    def follows_on(self) -> bool:
        """Whether a tail only added to the conversation, and needed nothing from before it."""
        first = next(iter(self._tree.nodes), "")
        is_all_known = all(leaf in self._tree.nodes for leaf, _ in self._summaries)
        needs_more = self._transcript.needs_all or self._repeats_stored or not is_all_known
        return not needs_more and self._is_live_from(first)


def _keys(branch: list[Node]) -> list[str]:
    return list(dict.fromkeys(key for node in branch for key in node.keys))
