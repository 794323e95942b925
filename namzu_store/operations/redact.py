"""Takes texts out of all that a scope holds, and says what it could not reach."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from namzu_store import waiting
from namzu_store.dialects.eraser import Eraser
from namzu_store.dialects.needles import Needles
from namzu_store.engine import family, holdings
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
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
from namzu_store.log import bundles, disk, layout, locks, redactions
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


def name_of(home: Home, place: Place) -> str:
    """A session's id, or the path of a project's log."""
    return place.id if place.id != place.slug else home.relative(place.path)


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
        return redaction.may_be_in(needles, bundles.chunks(rewrite.checked_bundle(place)))
    except bundles.NOT_WHOLE:  # unpacking it will say so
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
    """`busy` has the logs that hold a text and have a writer, each with who that is."""

    def __init__(self, scope: Scope, needles: Needles, session: str | None) -> None:
        self._scope, self._home, self._session = scope, scope.home, session
        self._needles, self._seen = needles, set[Place]()
        self.sessions: list[str] = []
        self.files: list[str] = []
        self.marks = 0
        self.busy: dict[Place, str] = {}
        self.unreached: dict[str, str] = {}

    def advance(self) -> None:
        """Do all that needs no wait. A log that is still busy is not read again."""
        for place in list(self.busy):
            self._log(place)
        if not self.busy:
            self.walk()

    def walk(self) -> None:
        rewrite.finish_after_crash(self._home)
        for _ in range(_WALKS):  # meanwhile a log may have moved, or a fork have copied one
            new = [one for one in places(self._scope, self._session) if one not in self._seen]
            if not new:
                break
            for place in new:
                self._log(place)
            self._seen.update(new)

    def _log(self, place: Place) -> None:
        home, was_busy, held = self._home, self.busy.pop(place, None), None
        name = name_of(home, place)
        with noting(self.unreached, name), ExitStack() as stack:
            try:
                if was_busy:  # locked first, so that it is searched only once more
                    held = stack.enter_context(closing(home.journals.at(place, 0)))
                found = look(home, self._needles, place)
                if found.marks:
                    found.obstacles |= self._rewrite(place, held)
                    (self.sessions if place.id != place.slug else self.files).append(name)
            except SessionBusyError as error:
                if place.cold or not layout.session_id_of(place.path):
                    raise
                self.busy[place] = str(error)
                return
            except (FileNotFoundError, NotFoundError, StorageError):
                if os.path.exists(place.path):
                    raise
                return  # the next walk finds it, if it moved
            if found.obstacles:
                self.unreached[name] = "; ".join(sorted(found.obstacles))

    def _rewrite(self, place: Place, held: Journal | None) -> set[str]:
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
            with closing(held or home.journals.at(place, 0)) as journal:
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
    home, needles, patience = scope.home, Needles(texts), waiting.Wait("a redaction", wait)
    home.enter()
    key, start = (home.path, scope.tenant, session, *texts), partial(_Run, scope, needles, session)
    with disk.reporting("redact", home.path), waiting.resuming(key, start) as run:
        while True:
            with waiting.without_retries():
                run.advance()
            if not run.busy or patience.is_over:
                break
            patience.pause(next(iter(run.busy)).path)  # in line with those who want to write it
        waiting.has_changed_something()
        if run.busy and wait:
            run.walk()
        run.unreached |= {place.id: why for place, why in run.busy.items()}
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
