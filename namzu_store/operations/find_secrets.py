"""Runs the scanner over all that a redaction would reach."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from namzu_store.dialects.eraser import Eraser
from namzu_store.dialects.findings import Findings
from namzu_store.dialects.needles import Needles
from namzu_store.engine.scope import Scope
from namzu_store.errors import warn
from namzu_store.format import erasable, ids
from namzu_store.log import disk
from namzu_store.model import Secret
from namzu_store.operations import leftovers, redact, redaction

_PLAIN = re.compile(r"[A-Z]?[a-z]+(?:[-_.][a-z]+)*|[A-Z]+|[0-9]+").fullmatch
_PLAIN_UP_TO = 15


def _looks(
    scope: Scope, session: str | None, needles: Callable[[], Needles], unreached: dict[str, str]
) -> Iterator[tuple[str, Eraser]]:
    """What a redaction would do to each session and other file, with its id or path."""
    home = scope.home
    for place in redact.places(scope, session):
        with redact.noting(unreached, name := redact.name_of(home, place)):
            yield name, redact.look(home, needles(), place)
    for path, why_not in leftovers.files(scope, whole=session is None):
        if not why_not:
            with redact.noting(unreached, name := home.relative(path)):
                redaction.erased_file(eraser := Eraser(needles()), path)
                yield name, eraser


def _is_erasable(text: str) -> bool:
    """`DB_PASSWORD=postgres` must not take that word out of everyone's history."""
    return erasable.why_not(text) is None and not (len(text) <= _PLAIN_UP_TO and _PLAIN(text))


def _without_starts(found: list[str], whole: set[str]) -> list[str]:
    """A start goes with the secret that it is of, or is too little to be one."""

    def is_a_start(text: str) -> bool:
        longer = (other != text and other.startswith(text) for other in found)
        return len(text) < erasable.SHORTEST or any(longer)

    return [text for text in found if text in whole or not is_a_start(text)]


def find(
    scope: Scope, session: str | None, on_unsearched: Callable[[str, str], object] | None
) -> list[Secret]:
    scope.home.enter()
    kinds: dict[str, str] = {}
    holders: defaultdict[str, dict[str, None]] = defaultdict(dict)
    whole, unreached = set[str](), dict[str, str]()
    with disk.reporting("search", scope.home.path):
        for name, eraser in _looks(scope, session, Findings, unreached):
            found = eraser.needles
            assert isinstance(found, Findings)
            whole.update(found.kinds.keys() - found.cut)
            for text, kind in found.kinds.items():
                kinds.setdefault(text, kind)
                holders[text][name] = None
            if eraser.obstacles:
                unreached[name] = "; ".join(sorted(eraser.obstacles))
        texts = _without_starts(list(kinds), whole)
        # A secret also goes from where nothing tells the scanner that it is one.
        each = {text: Needles([text]) for text in texts if _is_erasable(text)}
        every = Needles(each)
        for name, eraser in _looks(scope, session, lambda: every, unreached) if each else ():
            for text, needles in each.items():
                if any(needles.find(gone, "preview") for gone in eraser.removed):
                    holders[text][name] = None
    _tell_of(unreached, Needles(kinds), on_unsearched)

    def secret(text: str) -> Secret:
        sessions = tuple(filter(ids.is_uuid, holders[text]))
        files = (name for name in holders[text] if not ids.is_uuid(name))
        hidden = tuple(redact.without_texts(every, name) for name in files)
        return Secret(kinds[text], text, sessions, text in each, hidden)

    return list(map(secret, texts))


def _tell_of(
    unreached: dict[str, str], found: Needles, listener: Callable[[str, str], object] | None
) -> None:
    if listener:
        for told in unreached.items():
            listener(*(redact.without_texts(found, said) for said in told))
    elif unreached:
        warn(redact.without_texts(found, f"not searched:{redact.listed(unreached)}"))
