"""Takes texts out of one session's lines and files."""

import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from typing import Any

from namzu_store import values
from namzu_store.dialects import graph_state
from namzu_store.dialects.eraser import Eraser
from namzu_store.dialects.needles import Needles
from namzu_store.errors import DamagedDataError
from namzu_store.format import drafts, erasable, facts, ids
from namzu_store.format.chain import Draft
from namzu_store.log import bundles, contents, disk, layout, spills
from namzu_store.log.rechain import Edit, Fields, Successors

_GRAPH = values.dumps(f'"name":"{graph_state.NAME}"')[1:-1]
_SPILL = layout.SPILLS.encode()
_OVERLAP = 256


def may_be_in(needles: Needles, chunks: Iterable[bytes]) -> bool:
    """Deltas have to be put together before one can tell."""
    last = b""
    for chunk in chunks:
        seam = last + chunk[:_OVERLAP]
        if any(_GRAPH in part or needles.may_be_in(part) for part in (chunk, seam)):
            return True
        last = chunk[-_OVERLAP:]
    return False


def _is_in_bundle(needles: Needles, path: str) -> bool:
    trial, last = Eraser(needles), b""
    with suppress(*bundles.NOT_WHOLE):
        for chunk in bundles.chunks(path):
            trial.data(last + chunk)
            if trial.marks:
                return True
            last = chunk[-needles.reach :]
    return False


def erased_file(eraser: Eraser, path: str) -> bytes | None:
    """What a file of any kind must become, if it changes. Its end may be cut off."""
    with suppress(FileNotFoundError):
        if path.endswith(layout.BUNDLE) and _is_in_bundle(eraser.needles, path):
            eraser.obstacles.add("it is in a bundle that no session has; remove that file")
            return None
        if not may_be_in(eraser.needles, disk.chunks(path)):
            return None
        if os.path.getsize(path) > 4 * values.MAX_BODY:
            eraser.obstacles.add("a file is too large to search")
            return None
        marks, data = eraser.marks, disk.read(path, 4 * values.MAX_BODY)
        try:
            data = eraser.text(data.decode(), "preview").encode()
        except UnicodeError:
            data = eraser.data(data)
        return data if eraser.marks > marks else None
    return None


def erase_from_file(eraser: Eraser, path: str, below: str) -> None:
    """What a crash left under a private name, and a bookmark, are of no use once changed."""
    if (data := erased_file(eraser, path)) is None:
        return
    if layout.is_disposable(path.removeprefix(below)):
        disk.remove(path, durable=True)
    else:
        disk.replace(path, [data])


class Redaction(Edit):
    """Good for one pass over a log. `cwd` is its project's, and `tenant_id` its session's."""

    def __init__(
        self,
        needles: Needles,
        cwd: str,
        tenant_id: str | None = None,
        *,
        leaves_record: bool = True,
    ) -> None:
        self.eraser = Eraser(needles)
        self._tenant_id, self._leaves_record = tenant_id, leaves_record
        self._cwd = cwd
        self._graph = graph_state.GraphState(self.eraser)
        self._vouched: set[str] = set()

    def look(self, log: str) -> None:
        """Only find out what would change. It needs no lock, and the log may be damaged."""
        nothing, needles = Successors(dry_run=True), self.eraser.needles
        with open(log, "rb") as file:
            while lines := file.readlines(1 << 20):
                if _SPILL in (block := b"".join(lines)) or may_be_in(needles, [block]):
                    for line in lines:
                        self.line(line, log, nothing)
        for path in set(contents.side_files(log)) - self._vouched:
            erased_file(self.eraser, path)

    def line(self, line: bytes, log: str, successors: Successors) -> Fields | None:
        eraser, marks = self.eraser, self.eraser.marks
        if not (_SPILL in line or _GRAPH in line or eraser.needles.may_be_in(line)):
            return None
        try:
            fields = values.loads(line)
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            eraser.text(line.decode(errors="replace").rstrip("\0\n"), "preview")
            return None
        before, fact = values.dumps(fields), _fact_of(fields)
        if isinstance(fields.get("cwd"), str) and not eraser.needles.are_in(self._cwd):
            fields["cwd"] = eraser.text(fields["cwd"])  # the project has moved since
        if fact is None:
            erasable.erase_from_record(eraser, fields)
        else:
            del fields["reason"]
            erasable.erase_from_record(eraser, fields)
            self._fact(fields["action"], fact)
        for holder in (fields, fields.get("input"), fact):
            for name in holder if isinstance(holder, dict) and _SPILL in line else ():
                self._spill(holder, name, log, successors, is_state=_GRAPH in line)
        if fact is not None:
            fields["reason"] = values.dumps(fact).decode()
        after = values.dumps(fields)
        if any('"' in text and text.encode() in after for text in eraser.needles.texts):
            eraser.obstacles.add("it is part of the JSON around the text")
        return fields if eraser.marks > marks or after != before else None

    def _fact(self, action: str, fact: Fields) -> None:
        if action != f"{facts.ACTION_PREFIX}data":
            erasable.erase_from_own(self.eraser, fact)
            return
        self.eraser.keep(fact.get("name"), "the name of its data; delete the session")
        if "value" in fact:
            fact["value"] = self._value(fact["value"], fact.get("name") == graph_state.NAME)

    def _value(self, value: Any, is_state: bool) -> Any:
        return value if is_state and self._graph.erase(value) else self.eraser.value(value)

    def _spill(self, holder: Any, name: str, log: str, new: Successors, *, is_state: bool) -> None:
        spill = spills.reference_in(holder, name)
        if not (spill and (path := spills.path_of(log, spill))):
            return
        try:
            data = spills.read(log, 0, spill)
        except DamagedDataError:  # it stays so, and is searched like any other file
            return
        self._vouched.add(path)
        if not (is_state or self.eraser.needles.may_be_in(data)):
            return
        if (erased := self._spilled(data, name, is_state)) == data:
            return
        holder[name] |= (renewed := {"bytes": len(erased), "sha256": sha256(erased).hexdigest()})
        if path not in new.paths:  # records may share one
            new.add(path, [erased])
            with disk.unless_unreadable(), suppress(ValueError, TypeError):
                described = values.loads(disk.read(manifest := f"{path}.manifest.json", 1 << 20))
                new.add(manifest, [values.dumps(self.eraser.value(described | renewed))])

    def _spilled(self, data: bytes, name: str, is_state: bool) -> bytes:
        if name != "resultSpill":
            with suppress(ValueError):
                before = values.dumps(value := values.loads(data))
                return (
                    data
                    if (after := values.dumps(self._value(value, is_state))) == before
                    else after
                )
        text = data.decode(errors="surrogateescape")
        return self.eraser.text(text).encode(errors="surrogateescape")

    def checkpoint(self, path: str, document: Fields) -> None:
        self._vouched.add(path)
        if self.eraser.needles.may_be_in(values.dumps(document)):
            erasable.erase_from_own(self.eraser, document)

    def other_files(self, log: str, successors: Successors) -> None:
        waiting = {*successors.paths, *map(layout.successor, successors.paths)}
        for path in sorted(set(contents.side_files(log)) - self._vouched - waiting):
            erase_from_file(self.eraser, path, os.path.dirname(log))

    def last_record(self) -> Draft | None:
        told = {"at": ids.now(), "places": self.eraser.marks}
        return drafts.fact("redacted", self._tenant_id, told) if self._leaves_record else None


def _fact_of(fields: Fields) -> Fields | None:
    """One of our own records' data, at the version that it was stored in."""
    if fields.get("type") == "audit" and str(fields.get("action")).startswith(facts.ACTION_PREFIX):
        with suppress(ValueError):
            data = values.loads(str(fields.get("reason")))
            return data if isinstance(data, dict) else None
    return None
