"""Runs the scanner over all that a redaction would reach."""

from collections import defaultdict

from namzu_store.dialects.eraser import Eraser
from namzu_store.dialects.findings import Findings
from namzu_store.dialects.needles import Needles
from namzu_store.engine.scope import Scope
from namzu_store.errors import warn
from namzu_store.format import erasable
from namzu_store.log import disk
from namzu_store.model import Secret
from namzu_store.operations import leftovers, redact, redaction


def find(scope: Scope, session: str | None) -> list[Secret]:
    scope.home.enter()
    kinds: dict[str, str] = {}
    holders: defaultdict[str, dict[str, None]] = defaultdict(dict)
    whole, unreached = set[str](), dict[str, str]()

    def take(found: Findings, session_id: str | None) -> None:
        whole.update(found.kinds.keys() - found.cut)
        for text, kind in found.kinds.items():
            kinds.setdefault(text, kind)
            holders[text].update({session_id: None} if session_id else {})

    with disk.reporting("search", scope.home.path):
        for place in redact.places(scope, session):
            with redact.noting(unreached, place.id):
                if obstacles := redact.look(scope.home, found := Findings(), place).obstacles:
                    unreached[place.id] = "; ".join(sorted(obstacles))
            take(found, place.id if place.id != place.slug else None)
        for path, why_not in leftovers.files(scope, whole=session is None):
            if not why_not:
                with redact.noting(unreached, scope.home.relative(path)):
                    redaction.erased_file(Eraser(found := Findings()), path)
                take(found, None)
    if unreached:
        warn(redact.without_texts(Needles(kinds), f"not searched:{redact.listed(unreached)}"))

    def is_a_start(text: str) -> bool:
        """Of another, with which it goes; or too little to be a secret."""
        longer = (other != text and other.startswith(text) for other in kinds)
        return text not in whole and (len(text) < erasable.SHORTEST or any(longer))

    return [
        Secret(kind, text, tuple(holders[text]), erasable.why_not(text) is None)
        for text, kind in kinds.items()
        if not is_a_start(text)
    ]
