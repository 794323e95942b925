"""Takes texts out of all that a scope holds, and says what it could not reach."""

import gzip
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from namzu_store import waiting
from namzu_store.dialects.eraser import Eraser
from namzu_store.dialects.needles import Needles
from namzu_store.engine import family, holdings
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import (
    DamagedDataError,
    NewerFormatError,
    NotErasedError,
    NotFoundError,
    RefusedError,
    SessionBusyError,
    StorageError,
)
from namzu_store.log import disk, layout, locks, redactions
from namzu_store.model import RedactReport
from namzu_store.operations import leftovers, redaction, rewrite
from namzu_store.operations.redaction import Redaction

_WALKS = 3
_NAMED = 10


def places(scope: Scope, session: str | None) -> list[Place]:
    """Every log of the scope, or those of a session and all below it."""
    home = scope.home
    if session is None:
        return holdings.logs(scope)
    members = [member for member, _ in family.subtree(home, family.read(scope.require(session)))]
    logs = [
        path
        for member in members
        if scope.tenant.id in (None, member.state.tenant_id)
        for path in home.finder.copies(member.place)
    ]
    logs += filter(os.path.exists, [layout.annotations_of(log) for log in logs])
    return [holdings.place_of(home, path) for path in logs]


def look(home: Home, needles: Needles, place: Place) -> Eraser:
    """What erasing would do to one log and its files."""
    found = Redaction(needles, _cwd(home, place))
    found.look(place.path)
    try:
        if place.cold and _bundle_may_hold(needles, place):
            with rewrite.unpacked(place, in_home=False) as (_, log):
                for path in filter(os.path.exists, (log, layout.annotations_of(log))):
                    found.look(path)
    except DamagedDataError as error:
        found.eraser.obstacles.add(str(error))
    return found.eraser


def _cwd(home: Home, place: Place) -> str:
    with suppress(DamagedDataError):  # then that file is searched like any other
        return ProjectLog(Scope(home), place.slug).file().cwd
    return ""


def _bundle_may_hold(needles: Needles, place: Place) -> bool:
    try:
        with gzip.open(rewrite.checked_bundle(place)) as file:
            return redaction.may_be_in(needles, iter(partial(file.read, 1 << 20), b""))
    except (gzip.BadGzipFile, zlib.error, EOFError):  # unpacking it will say so
        return True


@contextmanager
def noting(unreached: dict[str, str], name: str) -> Iterator[None]:
    """What is in the way of one session does not stop the others."""
    try:
        yield
    except (SessionBusyError, DamagedDataError, NewerFormatError, RefusedError) as error:
        unreached[name] = str(error)
    except (StorageError, OSError) as error:
        if isinstance(error, StorageError) and not isinstance(error.__cause__, OSError):
            raise
        disk.raise_if_passing(error if isinstance(error, OSError) else error.__cause__ or error)
        unreached[name] = str(error)


class _Run:
    def __init__(self, scope: Scope, needles: Needles, wait: float) -> None:
        self._scope, self._home, self._needles = scope, scope.home, needles
        self._deadline = time.monotonic() + wait
        self.sessions: list[str] = []
        self.files: list[str] = []
        self.marks = 0
        self.unreached: dict[str, str] = {}

    def log(self, place: Place) -> None:
        name = place.id if place.id != place.slug else self._home.relative(place.path)
        with noting(self.unreached, name):
            try:
                found = look(self._home, self._needles, place)
                if found.marks:
                    found.obstacles |= self._rewrite(place)
                    (self.sessions if place.id != place.slug else self.files).append(name)
            except (FileNotFoundError, NotFoundError, StorageError):
                if os.path.exists(place.path):
                    raise
                return  # the next walk finds it, if it moved
            if found.obstacles:
                self.unreached[name] = "; ".join(sorted(found.obstacles))

    def _rewrite(self, place: Place) -> set[str]:
        home = self._home
        member = family.read(place)
        state = member.digest.whole().state
        # A record after its claim would bring a child to life that was never committed.
        is_unborn = (
            state.claim
            and state.claim.mode == "provisional"
            and not family.parent_of(home, member)[0]
        )
        edit = Redaction(
            self._needles, _cwd(home, place), state.tenant_id, leaves_record=not is_unborn
        )

        def remember() -> None:
            if state.source:
                removed = edit.eraser.removed
                whole = [
                    text
                    for text in self._needles.texts
                    if any(map(Needles([text]).are_in, removed))
                ]
                with home.lock.exclusive():
                    redactions.add(home.path, state.tenant_id, sorted({*removed, *whole}))

        if place.cold:
            with home.lock.exclusive():
                if stays := rewrite.cold(home, place, edit, remember):
                    edit.eraser.obstacles.add(
                        f"it has a new bundle, but another copy of this home may need {stays}"
                    )
        elif layout.annotated_id(place.path):
            with (
                home.lock.exclusive(),
                closing(home.journals.of_annotations(place.id, place.path)) as journal,
            ):
                rewrite.warm(home, journal, edit)
        elif place.id == place.slug:
            with home.lock.exclusive(), closing(home.journals.at(place, 0)) as journal:
                rewrite.warm(home, journal, edit)
        else:
            with closing(home.journals.at(place, self._deadline - time.monotonic())) as journal:
                rewrite.warm(home, journal, edit, remember)
        self.marks += edit.eraser.marks
        return edit.eraser.obstacles

    def leftover(self, path: str, why_not: str | None) -> None:
        name, eraser = self._home.relative(path), Eraser(self._needles)
        with noting(self.unreached, name):
            if redaction.erased_file(trial := Eraser(self._needles), path) is None:
                eraser = trial
            elif why_not:
                eraser.obstacles.add(why_not)
            else:
                with self._home.lock.exclusive():  # so that nobody is making a log of it
                    if locks.is_held(path):
                        eraser.obstacles.add("an import is writing it")
                    else:
                        redaction.erase_from_file(eraser, path, self._home.path)
                        self.files.append(name)
                        self.marks += eraser.marks
            if eraser.obstacles:
                self.unreached[name] = "; ".join(sorted(eraser.obstacles))


def redact(scope: Scope, texts: list[str], session: str | None, wait: float) -> RedactReport:
    home, seen = scope.home, set[Place]()
    home.enter()
    waiting.has_changed_something()  # to start again would be to search every file again
    run = _Run(scope, needles := Needles(texts), wait)
    with disk.reporting("redact", home.path):
        rewrite.finish_after_crash(home)
        for _ in range(_WALKS):  # meanwhile a log may have moved, or a fork have copied one
            if not (new := [place for place in places(scope, session) if place not in seen]):
                break
            for place in new:
                run.log(place)
            seen.update(new)
        for path, why_not in leftovers.files(scope, whole=session is None):
            run.leftover(path, why_not)
        leftovers.clear_indexes(home)
    hidden = partial(without_texts, needles)
    report = RedactReport(
        tuple(dict.fromkeys(run.sessions)), tuple(map(hidden, run.files)), run.marks
    )
    if unreached := {hidden(name): hidden(why) for name, why in run.unreached.items()}:
        raise NotErasedError(
            f"the text is gone from all but these, which may still hold it:{listed(unreached)}",
            unreached=unreached,
            sessions=report.sessions,
        )
    return report


def without_texts(needles: Needles, said: str) -> str:
    """A path may hold one, also as a slug spells it."""
    slugs = [re.sub(r"[^A-Za-z0-9]", "-", text) for text in needles.texts]
    return Eraser(Needles([*needles.texts, *slugs])).text(said)


def listed(unreached: dict[str, str]) -> str:
    lines = [f"\n  {name}: {why}" for name, why in list(unreached.items())[:_NAMED]]
    more = len(unreached) - _NAMED
    return "".join(lines) + (f"\n  and {more:,} more" if more > 0 else "")
