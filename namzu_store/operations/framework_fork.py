"""The fork of a framework's conversation, with the state that the framework goes on from."""

from itertools import takewhile
from typing import Any, NamedTuple

from namzu_store.dialects import text
from namzu_store.engine import frameworks, reading, saved
from namzu_store.engine.journal import Journal
from namzu_store.engine.mirror import Copy, Mirror
from namzu_store.engine.scope import Scope
from namzu_store.errors import warn
from namzu_store.format import drafts, fold, ids, refs, sdk
from namzu_store.format import records as r
from namzu_store.format.state import State
from namzu_store.log import disk, hints
from namzu_store.log.reader import LogFile
from namzu_store.model import Attribution, ExternalRef
from namzu_store.operations.create import NewSession


class Carried(NamedTuple):
    """Each state comes after the messages that were saved with it, under their old ids.

    `waits` are the reason and the request of each decision that the last state waits for.
    """

    framework: str
    parts: list[tuple[list[Copy], list[Any]]]
    waits: list[tuple[str, dict[str, Any]]]


def read(log: LogFile, point: Attribution) -> Carried | None:
    """None if no framework writes the log, or if its state cannot go with this fork."""
    framework = frameworks.writer_of(log)
    if framework is None:
        return None
    if point.mutations:
        _warn_of_plain_fork(framework, "it would not see the tool's result that is put in")
        return None
    through, states = point.through_seq, list[tuple[int, Any]]()
    kept: set[str] = set()
    contexts: set[str] = set()
    last_kept, left_out, unwanted = 0, list[str](), list[str]()
    for record in log.records():
        data = frameworks.data_of(record)
        if isinstance(record, r.Message):
            contexts.update([record.message_id] if record.kind == "context" else ())
            if record.seq <= through:
                kept.add(record.message_id)
                last_kept = record.seq
            elif record.message_id not in kept:
                left_out.append(record.message_id)
        elif data.get("name") == framework:
            began = states[-1][0] if states else 0  # the first release did not say
            began = record.seq - data["after"] if "after" in data else began
            if record.seq > through and last_kept < began:
                break
            state = saved.value_of(log.path, record.seq, data)
            states.append((record.seq, state))
            unwanted = left_out.copy()
    if unwanted:
        last_write = [(seq, state) for seq, state in states if seq > through]
        if (shorter := _without(last_write, unwanted[0])) is None:
            advice = f"fork at {unwanted[-1]}, the last of them, or at an earlier message"
            _warn_of_plain_fork(framework, f"it saved that message with later ones; {advice}")
            return None
        states[-len(last_write) :] = shorter
    parts: list[tuple[list[Copy], list[Any]]] = []
    slots = fold.fold(record for record in log.records() if record.seq <= through)[::-1]
    for seq, state in [*states, (through + 1, None)]:
        copies = []
        while slots and slots[-1].seq < seq:
            slot = slots.pop()
            for body in map(drafts.as_body, sdk.as_given(reading.load(log.path, [slot]))):
                key = slot.message_id or ids.new_id()
                is_prompt = text.is_prompt(body) and key not in contexts
                copies.append(Copy(key, body, is_prompt, origin="inherited"))
        parts.append((copies, [state] if len(parts) < len(states) else []))
    waits = _waits(log, states[-1][0]) if states and not unwanted else []
    return Carried(framework, parts, waits)


def _waits(log: LogFile, through: int) -> list[tuple[str, dict[str, Any]]]:
    reason, requests = "", dict[str, dict[str, Any]]()
    for record in takewhile(lambda record: record.seq <= through, log.records()):
        if isinstance(record, r.TurnPaused):
            reason = record.reason
        elif isinstance(record, r.DecisionRequested):
            requests[record.decision_id] = record.request
        elif isinstance(record, r.TurnResuming | r.TurnCompleted | r.TurnFailed):
            requests.clear()
    return [(reason, request) for request in requests.values()]


def _warn_of_plain_fork(framework: str, why: str) -> None:
    warn(f"the fork has only the readable messages, and {framework} cannot go on with it: {why}")


def _without(states: list[tuple[int, Any]], left_out: str) -> list[tuple[int, Any]] | None:
    """The states of one write, up to a message that the fork leaves out, if they can be cut."""
    shorter, is_cut = [], False
    for seq, state in states:
        match state:
            case {"items": list(items), "messages": list(messages)}:
                end = 0 if is_cut else len(items)
                if left_out in messages:
                    end, is_cut = messages.index(left_out), True
                shorter.append((seq, state | {"items": items[:end], "messages": messages[:end]}))
    return shorter if is_cut and len(shorter) == len(states) else None


def name(scope: Scope, new: NewSession, source: State, framework: str) -> None:
    """The framework knows the fork by the source's name, with the fork's id as its last part."""
    known = (ref.external_id for ref in source.refs if ref.protocol == framework)
    old = refs.split(next(known, ""))
    named = refs.joined(new.id if isinstance(old, str) else (*old[:-1], new.id))
    new.refs, new.traits.framework = (ExternalRef(framework, named),), framework
    if new.title is None:  # an inherited prompt gives no title
        new.title, new.title_source = source.title, "derived"
    with disk.reporting("write to", scope.home.path):
        hints.leave_ref(scope.home.path, scope.tenant.session_id(new.refs[0]))


def write(journal: Journal, carried: Carried, model: str | None) -> None:
    last = Mirror(journal, carried.framework)
    for copies, states in carried.parts:
        mirror = Mirror(journal, carried.framework)
        last = mirror if copies else last  # a wait begins with the last message
        for copy in copies:
            mirror.add(copy._replace(model=model))
        mirror.finish(states)
    for reason, request in carried.waits:
        last.wait(reason, request)
    last.finish([])
