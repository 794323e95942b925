"""A transcript to be shown, and the wording that all formats share."""

from collections.abc import Iterable
from typing import NamedTuple

from namzu_store.model import Annotation, Entry, TreeNode, TurnInfo
from namzu_store.render import costs, labels

ONE_LINERS = ("child", "notice", "damage")
_HEADINGS = {
    "prompt": "User",
    "answer": "Assistant",
    "system": "Context",
    "tool_call": "Call",
    "tool_result": "Result",
}


class Transcript(NamedTuple):
    """`entries` may be read only once."""

    node: TreeNode
    turns: list[TurnInfo]
    entries: Iterable[Entry]
    annotations: list[Annotation]


def heading_of(entry: Entry) -> str:
    if entry.kind == "compaction" and entry.name:
        return entry.name.capitalize()
    heading = _HEADINGS.get(entry.kind, entry.kind.capitalize())
    failed = entry.is_error and entry.kind == "tool_result"
    return " ".join(filter(None, (heading, entry.name, "(failed)" * failed)))


def marked_heading_of(entry: Entry) -> str:
    """For text, which has no other way to show a dead branch."""
    return heading_of(entry) + " (dead branch)" * entry.abandoned


def facts(node: TreeNode, annotations: list[Annotation]) -> list[tuple[str, str]]:
    s = node.session
    known = {
        "Session": s.id,
        "Project": s.cwd or s.project,
        "Status": s.status,
        "Started": s.created_at,
        "Tokens": f"{s.tokens:,}",
        "Cost": costs.shown(s),
        "Tags": ", ".join(s.tags),
        "Metadata": labels.pairs(s.metadata.items()),
        "Annotations": labels.of_session(annotations),
        "Summary": s.summary.text if s.summary else "",
    }
    return [(name, fact) for name, fact in known.items() if fact]
