"""Puts a mark in the place of what `Needles` find, in text, bytes and JSON values."""

import re
from base64 import b64decode, b64encode
from typing import Any

from namzu_store import values
from namzu_store.dialects.masking import name_of
from namzu_store.dialects.needles import Needles, to_bytes

MARK = "[redacted]"
ID_OR_TIME = re.compile(
    r"(?:subagents/|checkpoints/)?[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}(?:\.jsonl?)?"
    r"|\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d)"
).fullmatch
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}")
_FROM_URL, _TO_URL = str.maketrans("-_", "+/"), str.maketrans("+/", "-_")
_NUMBER = re.compile(r"[1-9][0-9]{5,19}").fullmatch
_KIND = re.compile(r"[a-z_-]+").fullmatch


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and values.loads(text) is not None
    except ValueError:
        return False


class Eraser:
    """Remembers what it did, so make one for each log.

    Attributes:
        marks: How many it has put.
        removed: What stood in their places, as it was spelled.
        obstacles: Why some of it stays.
    """

    def __init__(self, needles: Needles) -> None:
        self.needles = needles
        self.marks = 0
        self.removed: set[str] = set()
        self.obstacles: set[str] = set()

    def keep(self, value: Any, what: str) -> None:
        """Note it if a text is in a value that must stay as it is."""
        text = value if isinstance(value, str) else values.dumps(value).decode()
        if self.needles.are_in(text):
            self.obstacles.add(f"it is part of {what}")

    def text(self, text: str, field: str = "") -> str:
        """JSON in a string stays JSON, unless what must go is part of its structure."""
        marks, erased = self.marks, self._marked(text, field)
        if erased != text and _is_json(text) and not _is_json(erased):
            self.marks = marks
            erased = self._marked(values.dumps(self.value(values.loads(text))).decode(), field)
        return erased

    def data(self, data: bytes) -> bytes:
        """As long as it was, since lengths and offsets may be recorded in it or elsewhere."""
        if not self.needles.may_be_in(data):
            return data
        text = self._marked(data.decode("utf-8", "surrogateescape"), None)
        return text.encode("utf-8", "surrogateescape")

    def packed(self, data: bytes) -> bytes:
        """As `data`, for msgpack, where a number of six digits or more is four bytes or eight."""
        for text in filter(_NUMBER, self.needles.texts):
            tag, size = (b"\xce", 4) if int(text) < 1 << 32 else (b"\xcf", 8)
            if int(text) < 1 << 64 and (number := tag + int(text).to_bytes(size)) in data:
                data = data.replace(number, tag + bytes(size))
                self._note(text)
        return self.data(data)

    def _marked(self, text: str, field: str | None) -> str:
        parts, done = [], 0
        for start, end in self.needles.find(text, field):
            before, gone = text[done:start], text[start:end]
            mark = MARK if len(gone) >= len(MARK) else "*" * len(gone)
            if field is None:
                mark = mark.ljust(len(gone.encode("utf-8", "surrogateescape")), "*")
            elif (len(before) - len(before.rstrip("\\"))) % 2:  # or it would escape the mark
                before = before[:-1]
            parts += [before, mark]
            self._note(gone)
            done = end
        text = "".join(parts) + text[done:]
        return _BASE64.sub(self._base64, text) if self._may_be_encoded_in(text) else text

    def _note(self, gone: str) -> None:
        self.marks += 1
        self.removed.add(gone)

    def _may_be_encoded_in(self, text: str) -> bool:
        return any(part in text for part in self.needles.in_base64)

    def _base64(self, found: re.Match[str]) -> str:
        run = found[0]
        if not self._may_be_encoded_in(run):
            return run
        alphabet = _TO_URL if "+" not in run and "/" not in run else {}
        for shift in range(4):  # other letters may stand before it
            plain = run[shift:].translate(_FROM_URL)
            data = b64decode(plain + "A" * (-len(plain) % 4))
            if (erased := self.data(data)) != data:
                pairs = zip(plain, b64encode(erased).decode(), strict=False)
                changed = [(n, new) for n, (old, new) in enumerate(pairs, shift) if old != new]
                self.removed.add(run[changed[0][0] :][:64])
                letters = list(run)
                for n, new in changed:
                    letters[n] = new.translate(alphabet)
                run = "".join(letters)
        return run

    def value(self, value: Any, field: str = "") -> Any:
        """Lists and objects are changed in place."""
        top = {field: value}
        pending: list[tuple[Any, Any]] = [(top, field)]  # JSON nests deeper than Python recurses
        while pending:
            holder, key = pending.pop()
            item = holder[key]
            if isinstance(item, str):
                holder[key] = self._string(item, name_of(holder, key) or "")
            elif isinstance(item, list):
                pending += [(item, number) for number in range(len(item))]
            elif isinstance(item, dict):
                self._rename(item)
                pending += [(item, name) for name in item]
            elif type(item) is int and str(item) in self.needles.texts:
                holder[key] = 0
                self._note(str(item))
        return top[field]

    def _string(self, text: str, field: str) -> str:
        if not self.needles.may_be_in(to_bytes(text)):
            return text
        if ID_OR_TIME(text) and text not in self.needles.texts:
            self.keep(text, "an id or a time; delete the session")
        elif field in ("type", "role") and _KIND(text):
            self.keep(text, f"a {field}")
        else:
            return self.text(text, field)
        return text

    def _rename(self, fields: dict[str, Any]) -> None:
        names = [self._string(name, "") for name in fields]
        if names != list(fields):
            items = list(fields.values())
            fields.clear()
            for number, (name, item) in enumerate(zip(names, items, strict=True)):
                fields[f"{name} {number}" if name in fields else name] = item  # two have one mark
