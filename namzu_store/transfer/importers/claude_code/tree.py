"""The tree that `parentUuid` makes, and the branch of it that Claude Code would resume.

The reader in `claude_agent_sdk` is the reference, but for two things: a parent that is missing
costs only itself, and a branch that ends in text that the tool added is still the latest.
"""

from msgspec import Struct, field

from namzu_store.dialects.claude import Line


class Node(Struct, gc=False):
    parent: str | None
    previous: str | None
    """The line before it in the file, which stands in for a parent that is not there."""
    is_aside: bool
    keys: list[str] = field(default_factory=list)
    """Of its messages."""
    call: str | None = None
    """For an answer's line, and for a result that hangs from one."""
    answers: tuple[str, ...] = ()
    """The ids of the tool calls whose results it has."""


class Tree:
    """With `is_part`, its lines are the end of a file, and hang from something unknown."""

    def __init__(self, *, is_agent: bool, is_part: bool) -> None:
        self.is_agent, self._is_part = is_agent, is_part
        self.nodes: dict[str, Node] = {}
        self.tip: str | None = None
        self._last: str | None = None
        self._boundary: str | None = None
        self._call_of_tool: dict[str, str] = {}

    def is_aside(self, line: Line) -> bool:
        """Whether the line is of another agent, which wrote into the same file."""
        return bool(line.is_sidechain or line.team_name) and not self.is_agent

    def add(self, uuid: str, line: Line, *, may_be_root: bool = True) -> Node:
        is_aside, parent = self.is_aside(line), line.parent_uuid
        if line.is_compact_summary and self._boundary and self._boundary == self.tip:
            parent = self._boundary
        elif not (isinstance(parent, str) or (parent is None and may_be_root)):
            parent = self._last
        if node := self.nodes.get(uuid):  # written again
            node.parent = parent if parent != uuid else node.parent
        else:
            node = self.nodes[uuid] = Node(parent, self._last, is_aside)
        self._last = self._last if is_aside else uuid
        return node

    def start_again(self, uuid: str, line: Line) -> None:
        self.add(uuid, line).parent = None
        self.tip = self._boundary = uuid

    def note_tool_calls(self, call: str, tool_ids: list[str]) -> None:
        for tool_id in tool_ids:
            self._call_of_tool[tool_id] = call

    def note_results(self, node: Node, tool_ids: list[str]) -> None:
        node.answers = tuple(tool_ids)
        if (parent := self.nodes.get(node.parent or "")) and not parent.answers:
            node.call = parent.call

    def _above(self, node: Node) -> str | None:
        if node.parent is None or node.parent in self.nodes:
            return node.parent
        return None if self._is_part else node.previous

    def follows(self, uuid: str) -> str | None:
        """The nearest line above this one that is part of the conversation."""
        above, seen = self._above(self.nodes[uuid]), {uuid}
        while (
            above and above not in seen and not (self.nodes[above].keys or above == self._boundary)
        ):
            seen.add(above)
            above = self._above(self.nodes[above])
        return above

    def goes_on(self, uuid: str) -> bool:
        """Whether the line leaves nothing behind. Parallel tool calls fan out, and all stay."""
        above = self.follows(uuid)
        if above == self.tip or self.tip is None:
            return True
        call = self.nodes[above].call if above else None
        return call is not None and call == self.nodes[self.tip].call

    def branch(self) -> list[Node]:
        """In the order of the chain, each answer with all of its lines and their results."""
        chain: dict[str, Node] = {}
        uuid = self.tip
        while uuid and uuid not in chain:
            chain[uuid] = self.nodes[uuid]
            uuid = self._above(chain[uuid])
        answered = {tool_id for node in chain.values() for tool_id in node.answers}
        beside: dict[str | None, list[Node]] = {}
        for uuid, node in self.nodes.items():
            if node.keys and uuid not in chain and not node.is_aside:
                open_calls = (self._call_of_tool.get(t) for t in node.answers if t not in answered)
                if call := node.call or next(filter(None, open_calls), None):
                    beside.setdefault(call, []).append(node)
                    answered.update(node.answers)
        found: list[Node] = []
        for node in chain.values():
            found += [*reversed(beside.pop(node.call, ())), node]
        return [node for node in reversed(found) if not node.is_aside]
