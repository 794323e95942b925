"""Takes what was deleted out of the log that still holds it: a note, or a child's description."""

import re
from collections.abc import Callable
from contextlib import suppress

from namzu_store import values
from namzu_store.format import facts
from namzu_store.log import contents, disk, layout
from namzu_store.log.rechain import Edit, Fields, Successors


class _Forget(Edit):
    """`signs` are all in each line that has it."""

    def __init__(self, *signs: str) -> None:
        self._signs = [sign.encode() for sign in signs]

    def is_in(self, line: bytes) -> bool:
        return all(sign in line for sign in self._signs)

    def other_files(self, log: str, successors: Successors) -> None:
        """Torn tails and the originals of repairs."""
        for path in contents.side_files(log):
            if layout.is_kept_aside(path):
                with open(path, "rb") as file:
                    lines = file.readlines()
                if any(map(self.is_in, lines)):
                    disk.replace(path, (line for line in lines if not self.is_in(line)))


def _changed_fact(line: bytes, kind: str, change: Callable[[Fields], Fields]) -> Fields | None:
    fields, action = values.loads(line), facts.ACTION_PREFIX + kind
    data = facts.decode(action, fields.get("reason")) if fields.get("action") == action else None
    if data is None or (changed := change(data)) == data:
        return None
    return dict(fields, reason=facts.encode(kind, changed))


class Note(_Forget):
    """Each of its versions becomes the record of its deletion."""

    def __init__(self, note_id: str) -> None:
        super().__init__(f"{facts.ACTION_PREFIX}note", *re.findall(r"[\w-]+", note_id, re.A))
        self._id = note_id

    def line(self, line: bytes, log: str, successors: Successors) -> Fields | None:
        def deleted(data: Fields) -> Fields:
            return {"id": self._id, "deleted": True} if data.get("id") == self._id else data

        return _changed_fact(line, "note", deleted) if self.is_in(line) else None


class Description(_Forget):
    def __init__(self, child_id: str) -> None:
        super().__init__(child_id, "description")
        self._id = child_id

    def is_in(self, line: bytes) -> bool:
        is_edge = b"child_session_spawned" in line or b"namzu_store.edge" in line
        return is_edge and super().is_in(line.lower())

    def line(self, line: bytes, log: str, successors: Successors) -> Fields | None:
        def without(data: Fields) -> Fields:
            is_it = data.get("child_id") == self._id
            return {name: data[name] for name in data if not (is_it and name == "description")}

        if not self.is_in(line):
            return None
        fields = values.loads(line)
        if fields.get("description") and str(fields.get("childSessionId")).lower() == self._id:
            return dict(fields, description="")
        return _changed_fact(line, "edge", without)

    def is_needed_for(self, log: str) -> bool:
        with open(log, "rb") as file, suppress(ValueError):  # damage is for the caller to report
            return any(self.line(line, log, Successors(dry_run=True)) for line in file)
        return True
