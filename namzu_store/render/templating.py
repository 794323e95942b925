"""The Jinja environment of the HTML export and the viewer, in which every value is text."""

import re
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from namzu_store.dialects import images, text
from namzu_store.model import Entry
from namzu_store.render import calls, costs, labels, markup, wording
from namzu_store.render.text import counted, printable
from namzu_store.render.transcript import heading_of

_LINE_WIDTH = 160


class Folded(NamedTuple):
    """A text's start, what is folded away, and how many characters are left out after that."""

    start: str
    rest: str
    left_out: int


def _folded(said: str, lines: int, most: int | None) -> Folded:
    """What is only a little longer than `lines` is not worth a click."""
    kept = printable(said[:most]).rstrip().lstrip("\n")
    start = "\n".join(kept[: lines * _LINE_WIDTH].split("\n")[:lines])
    rest = kept[len(start) :]
    left_out = max(0, len(said) - most) if most else 0
    if rest.count("\n") <= 3 and len(rest) <= 3 * _LINE_WIDTH:
        return Folded(kept, "", left_out)
    return Folded(start, rest.removeprefix("\n"), left_out)


def _one_line(said: str, room: int) -> str:
    """Colour codes go first: once the line is flat, they cannot be told from words."""
    return text.one_line(printable(said[: 100 * room]), room)


def _beside_images(entry: Entry) -> str:
    """An entry's text, without the marks that stand for the images that are shown."""
    count = len(images.of_body(entry.body))
    return re.sub(r"(?m)^\[\w*image\w*\]$", "", entry.text, count=count) if count else entry.text


def _shown(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def style() -> str:
    folder = files(__package__) / "styles"
    return "".join((folder / f"{name}.css").read_text("utf-8") for name in ("base", "flow", "tree"))


def environment(*packages: str) -> jinja2.Environment:
    """With the templates of this package, and of the others."""
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(p) for p in (*packages, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters |= {
        "amount": wording.amount,
        "beside_images": _beside_images,
        "between": wording.between,
        "cost": costs.shown,
        "counted": counted,
        "duration": wording.duration,
        "folded": _folded,
        "heading": heading_of,
        "pairs": labels.pairs,
        "of_session": labels.of_session,
        "images": images.of_body,
        "markdown": markup.markdown,
        "one_line": _one_line,
        "thousands": "{:,}".format,
    }
    made.globals |= {"call_of": calls.of_entries, "LONGEST_MARKDOWN": markup.LONGEST}
    return made
