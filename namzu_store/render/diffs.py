"""Changes to files as the lines of a diff."""

from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice
from typing import Literal, NamedTuple

from namzu_store.dialects.actions import Action, Edit

Kind = Literal["same", "added", "removed", "place"]

_KINDS: dict[str, Kind] = {"+": "added", "-": "removed", "@": "place", "*": "place"}
_COMPARED_UP_TO = 400
"""Lines. Comparing can take cubic time, so a longer text is shown as replaced whole."""


class Line(NamedTuple):
    """`text` starts with its sign."""

    kind: Kind
    text: str


def _of_edit(edit: Edit) -> Iterator[str]:
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in edit)
    if old and old != new and max(len(old), len(new)) <= _COMPARED_UP_TO:
        # The numbers of a hunk would count from the edit's start, not the file's.
        lines = islice(unified_diff(old, new, lineterm=""), 3, None)
        yield from ("@@" if line.startswith("@") else line for line in lines)
    else:
        yield from (f"-{line}" for line in old)
        yield from (f"+{line}" for line in new)


def of_action(action: Action) -> list[Line]:
    lines = action.patch.split("\n") if action.patch else []
    for edit in action.edits:
        lines += ["@@"] * bool(lines) + list(_of_edit(edit))
    return [Line(_KINDS.get(line[:1], "same"), line) for line in lines]
