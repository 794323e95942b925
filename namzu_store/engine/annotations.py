"""A session's annotations. They have a log of their own, so that none waits for its writer."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile

from msgspec.structs import asdict

from namzu_store import values
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.outlines import Outlines
from namzu_store.engine.reading import SessionLog
from namzu_store.engine.scope import Scope
from namzu_store.errors import NotFoundError, warn
from namzu_store.format import drafts, ids
from namzu_store.format import records as r
from namzu_store.format.labels import Annotated
from namzu_store.index import mentions
from namzu_store.log import digests, disk, layout
from namzu_store.log.reader import LogFile, damage_error
from namzu_store.model import Annotation


def _held(path: str) -> list[Annotated]:
    """Also those that were taken back. Of a damaged log, what stands before the damage."""
    with disk.reporting("read", path):
        try:
            digest = digests.of(path)
        except FileNotFoundError:
            return []
    with digest.guard:
        if digest.damage:
            warn(f"annotations are missing: {damage_error(path, digest.damage)}")
        return [Annotated(**fields) for fields in digest.facts["annotation"].values()]


def read(scope: Scope, given: str) -> list[Annotation]:
    with scope.home.lock.between_moves():
        place = scope.require(given)
        held = _held(layout.annotations_of(place.path))
    return [  # with a copy of each value, as the digest's is shared
        Annotation(
            place.id, one.message_id, one.name, values.loads(values.dumps(one.value)), one.at
        )
        for one in sorted(held, key=lambda one: one.at)
        if one.value is not None
    ]


def _has_message(home: Home, session: SessionLog, message_id: str) -> bool:
    """Most feedback is on the last few, and those are found without the index."""
    with session.opened() as log:
        near = log.stamp.size - mentions.READ_WHOLE_UP_TO
        for record, _ in takewhile(lambda line: line[1].end > near, log.backwards()):
            if isinstance(record, r.Message) and record.message_id == message_id:
                return True
    found = Outlines(home, session).read(lambda at: at.later(mentions.MESSAGE, message_id))
    return found is not None


def annotate(scope: Scope, given: str, name: str, value: object, message_id: str | None) -> None:
    home, session = scope.home, SessionLog.of(scope, given)
    if message_id is not None and not _has_message(home, session, message_id):
        raise NotFoundError(f"session {session.place.id} has no message {message_id!r:.80}")
    with home.lock.shared():  # a delete, a move or an archive comes wholly before or after
        place = scope.require(session.place.id).warm()
        if value is not None or os.path.exists(layout.annotations_of(place.path)):
            _put(home, place, [Annotated(name, "", message_id, value)])


def merge(home: Home, place: Place, other: str) -> bool:
    """Take in another copy, and return whether it had anything new. The later value holds."""
    path = layout.annotations_of(place.path)
    with home.lock.shared():
        is_first = home.changing(
            path, lambda: not os.path.exists(path) and disk.publish(path, disk.chunks(other))
        )
        return is_first or _put(home, place, _held(other))


def _put(home: Home, place: Place, given: Iterable[Annotated]) -> bool:
    """Write those that change something. One that has no time gets it here, under the lock."""
    path = layout.annotations_of(place.path)
    if not os.path.exists(path):
        _create(home, place, path)
    journal = None
    try:
        journal = home.journals.of_annotations(place.id, path)
        known, records = journal.digest().facts["annotation"], []
        for one in given:
            old = Annotated(**known[one.key]) if one.key in known else Annotated(one.name, "")
            is_same = values.dumps(one.value) == values.dumps(old.value)
            if one.at > old.at if one.at else not is_same:
                one.at = one.at or ids.now()
                records.append(journal.fact("annotation", asdict(one)))
        if records:
            journal.write(*records)
        journal.close()
        return bool(records)
    except BaseException:
        if journal:
            journal.close()
        raise


def _create(home: Home, place: Place, path: str) -> None:
    with disk.reporting("read", place.path), LogFile(place.path) as log:
        if (start := log.start()) is None:
            raise log.first_damage()
    journal = home.journals.create(path, place.id, None)
    try:
        journal.write(drafts.session_started(place.id, "/", "namzu-store", start.tenant_id))
        with suppress(FileExistsError):
            journal.publish()
    finally:
        journal.close()
