"""Turns files into rows. Rebuild, sync and watch all come through here, often in a worker."""

import errno
import os
from collections import Counter
from collections.abc import Generator, Iterator
from typing import NamedTuple

import msgspec

from namzu_store import values
from namzu_store.dialects.text import ToolCall
from namzu_store.errors import DamagedDataError
from namzu_store.format.chain import Checked, Damage
from namzu_store.format.reducer import Reducer
from namzu_store.format.state import State
from namzu_store.index import mentions, originals, passages, paths, scores, words
from namzu_store.index.build import ledger_rows
from namzu_store.index.build.rows import (
    AnnotationRow,
    CursorRow,
    FactRow,
    MentionRow,
    OwnerChange,
    PassageRow,
    ProblemRow,
    Rows,
    SessionRow,
    SpillRow,
    TouchRow,
)
from namzu_store.log import layout, projects, scan, spills
from namzu_store.log.reader import LogFile

_BYTES_A_MESSAGE = 4 << 20
_RECHECKED_UP_TO = 256 << 10


class Task(NamedTuple):
    file: int
    path: str
    signature: int
    cursor: bytes | None


class Cursor(msgspec.Struct, array_like=True):
    stamp: scan.Stamp
    state: State
    recent: passages.RecentText
    damaged: bool = False
    unicode_version: str | None = None
    """By which all of its words were made. None if Pythons with different ones took turns."""
    has_mentions: bool = False

    def holds_for(self, log: LogFile) -> bool:
        """Whether the log only grew. A short one is also checked for an edit further up."""
        head = self.state.head
        if self.damaged or not log.only_grew(self.stamp, head):
            return False
        return head.end > _RECHECKED_UP_TO or log.still_chained(head)


_pack = msgspec.msgpack.Encoder().encode
decode_cursor = msgspec.msgpack.Decoder(Cursor).decode


def derive(job: tuple[str, list[Task]]) -> Iterator[Rows]:
    home, tasks = job
    rows = Rows()
    for task in tasks:
        try:
            if task.path.endswith((layout.LOG, layout.TOMBSTONE, layout.ANNOTATIONS)):
                rows = yield from _log(home, task, rows)
            else:
                _other(home, task, rows)
        except (FileNotFoundError, NotADirectoryError):
            rows.gone.append(task.file)
        except OSError as error:
            scan.raise_unless_unreadable(error)
            yield rows
            rows = Rows()
            if error.errno == errno.EIO:  # no file has this signature, so it is read again
                task = task._replace(signature=scan.UNREADABLE)
                rows.unread.append(task.path)
            _only_a_problem(task, rows, "unreadable", f"it cannot be read: {error.strerror}")
    yield rows


def _only_a_problem(task: Task, rows: Rows, kind: str, detail: str) -> None:
    rows.begun.append(task.file)
    rows.signatures[task.file] = task.signature
    rows.problems.append(ProblemRow(task.file, kind, None, detail))


def _other(home: str, task: Task, rows: Rows) -> None:
    if task.signature == scan.LEGACY:
        advice = f"`namzu-index import legacy {home}` brings it over; then move it away"
        _only_a_problem(task, rows, "legacy_layout", f"it is in the older layout; {advice}")
    elif not task.path.endswith(layout.PROJECT_FILE):
        why = "the folder cannot be read, or its name is not UTF-8"
        _only_a_problem(task, rows, "unreadable", why)
    else:
        _project_file(home, task, rows)


def _project_file(home: str, task: Task, rows: Rows) -> None:
    try:
        project = projects.read(home, layout.slug_of(task.path))
    except DamagedDataError as error:
        _only_a_problem(task, rows, "bad_project_file", str(error).replace(error.path, "it"))
        return
    if project is None:
        _only_a_problem(task, rows, "no_project_file", "the project folder has no project.json")
        return
    rows.begun.append(task.file)
    rows.signatures[task.file] = task.signature
    name = _json({"name": os.path.basename(project.cwd) or project.cwd})
    rows.facts.append(FactRow(task.file, "cwd", project.cwd, name))


def _log(home: str, task: Task, rows: Rows) -> Generator[Rows, None, Rows]:
    """Yields rows whenever they are many, and returns those that it has not yet."""
    with LogFile(f"{home}/{task.path}", scrub=True) as log:
        cursor = decode_cursor(task.cursor) if task.cursor else None
        if not (cursor and cursor.holds_for(log)):
            cursor = Cursor(log.stamp, State(), passages.RecentText())
            cursor.unicode_version = words.UNICODE_VERSION
            rows.begun.append(task.file)
        elif cursor.unicode_version != words.UNICODE_VERSION:
            cursor.unicode_version = None
        cursor.stamp = log.stamp
        state, messages = cursor.state, 0
        if log.stamp.size > mentions.READ_WHOLE_UP_TO and not cursor.has_mentions:
            cursor.has_mentions = True
            for batch in log.batches(until=state.head.end):  # from when it was short
                rows.mentions += _mentions(log.path, task.file, batch, {})
        for batch in log.batches(state.head):
            if rows.bytes_read > _BYTES_A_MESSAGE:
                yield rows
                rows = Rows()
            if task.path.endswith(layout.ANNOTATIONS):
                _annotations(task, batch, state, rows)
            else:
                messages += _batch(home, log.path, task.file, batch, cursor, rows)
            if batch.damage:
                _damage(task.file, batch.damage, cursor, rows)
        if not state.head.seq and not cursor.damaged:
            _damage(task.file, Damage("empty_log", 1, "the log has no records"), cursor, rows)
        rows.signatures[task.file] = log.stamp.signature
        rows.cursors.append(CursorRow(task.file, _pack(cursor)))
        if state.id and log.session_id:
            rows.sessions.append(_session_row(task, state.id, cursor, messages))
    return rows


def _damage(file: int, damage: Damage, cursor: Cursor, rows: Rows) -> None:
    cursor.damaged = True
    rows.problems.append(ProblemRow(file, damage.kind, damage.seq, values.scrub(damage.detail)))


def _reduced(file: int, batch: Checked, state: State, rows: Rows) -> Reducer:
    rows.bytes_read += batch.head.end - state.head.end
    reducer = Reducer(state)
    reducer.advance(batch.records, batch.head)
    rows.problems += [ProblemRow(file, "bad_record", seq, why) for seq, why in reducer.bad_records]
    return reducer


def _annotations(task: Task, batch: Checked, state: State, rows: Rows) -> None:
    session = layout.annotated_id(task.path) or "", layout.session_folder(task.path)
    for kind, key, made in _reduced(task.file, batch, state, rows).changes:
        if kind == "annotation" and made:
            said = made["message_id"], made["name"], made["at"], values.canonical(made["value"])
            rows.annotations.append(AnnotationRow(task.file, key, *session, state.tenant_id, *said))


def _batch(home: str, log: str, file: int, batch: Checked, cursor: Cursor, rows: Rows) -> int:
    """Add a batch's rows, and return how many messages it has."""
    state = cursor.state
    continues = bool(state.head.seq)
    reducer = _reduced(file, batch, state, rows)
    tenant_id = state.tenant_id if layout.session_id_of(log) else None
    ledger_rows.add(file, tenant_id, reducer.ledger, rows)
    rows.originals += [(file, key) for key in originals.keys_of(batch.records, reducer.ledger)]
    rows.touches += [
        TouchRow(file, call, path, action, seq, paths.name_of(path))
        for call, seq, (path, action) in reducer.touches
    ]
    rows.facts += [
        FactRow(file, kind, key, None if data is None else _json(data), tenant_id)
        for kind, key, data in reducer.changes
    ]
    if cursor.has_mentions:
        rows.mentions += _mentions(log, file, batch, reducer.tool_calls)

    collector = passages.Collector(log, cursor.recent, reducer.tool_calls)
    collector.collect(batch.records, batch.offsets)
    if log.endswith(layout.TOMBSTONE):
        collector.keep_only(passages.TITLE, passages.SUMMARY)
    if not state.set_title:
        collector.withdraw_title(batch.head.offset)
    rows.problems += [ProblemRow(file, "bad_spill", seq, why) for seq, why in collector.bad_spills]
    for spill in collector.spills:
        if path := spills.path_of(log, spill):
            rows.spills.append(SpillRow(file, layout.relative(home, path), scan.signature_of(path)))
    return _passages(file, collector, rows, continues)


def _mentions(
    log: str, file: int, batch: Checked, tool_calls: dict[int, list[ToolCall]]
) -> list[MentionRow]:
    lines = zip(batch.records, batch.offsets, strict=True)
    return [
        MentionRow(file, passages.owner_of(key), kind, offset)
        for kind, key, offset in mentions.of_calls_and_turns(log, lines, tool_calls)
    ]


def _passages(file: int, collector: passages.Collector, rows: Rows, continues: bool) -> int:
    found = collector.found
    for offset, passage in found.items():
        length, columns = len(passage.text), words.columns(passage.text)
        tier = scores.tier(passage.kind, length, columns[0])
        rows.passages.append(PassageRow(file, passage.owner, offset, passage.kind, length, tier))
        rows.texts.append(columns if length else None)
    rows.owner_changes += [
        OwnerChange(file, offset, owner, live) for offset, owner, live in collector.owner_changes
    ]
    messages = {p.owner for p in found.values() if p.kind in passages.MESSAGES}
    owners = [p.owner for p in found.values() if p.owner != passages.NOBODY]
    if continues:
        rows.counted += [(file, owner, min(found)) for owner in messages]
        rows.versioned += [(file, owner) for owner in set(owners)]
    elif len(owners) > len(messages):
        rows.versioned += [(file, owner) for owner, n in Counter(owners).items() if n > 1]
    return len(messages)


def _json(value: object) -> str:
    return values.dumps(value).decode()


def _session_row(task: Task, session_id: str, cursor: Cursor, messages: int) -> SessionRow:
    state = cursor.state
    totals, tombstone, claim, spent = state.totals, state.tombstone, state.claim, state.totals.spent
    details = msgspec.to_builtins(state.traits)
    for name in ("claim", "held", "branch", "checkout", "imported"):
        details.pop(name, None)
    more = {"refs": state.refs, "summary": state.summary, "bundle": tombstone and tombstone.bundle}
    details |= {name: value for name, value in more.items() if value}
    return SessionRow(
        file=task.file,
        id=session_id,
        project=layout.slug_of(task.path),
        cwd=state.cwd,
        title=state.title,
        status=state.status,
        archived=state.archived or tombstone is not None,
        created_at=state.created_at,
        updated_at=tombstone.updated_at if tombstone else state.updated_at,
        turns=totals.turns,
        messages=tombstone.messages if tombstone else messages,
        tool_calls=totals.tool_calls,
        tokens=spent.tokens,
        cost=spent.cost,
        records=tombstone.records if tombstone else state.head.seq,
        log_path=task.path,
        model=totals.last.model if totals.last else None,
        damaged=cursor.damaged,
        turn_gen=totals.last.gen if totals.last else None,
        tenant_id=state.tenant_id,
        thread_id=state.thread_id,
        details=_json(details) if details else None,
        claimed_parent=claim.edge.parent_id if claim else None,
        claim=_json(claim) if claim else None,
        agent=state.agent,
        branch=state.traits.branch,
        turns_without_usage=totals.turns_without_usage,
        pays_from=totals.reading.pays_from,
        pays_until=totals.reading.pays_until,
        metadata=state.metadata,
    )
