"""Writes a replay as a new session that outlives its source."""

import msgspec

from namzu_store import values
from namzu_store.dialects import text
from namzu_store.dialects.turns import TurnGrouper
from namzu_store.engine import family, reading
from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.format import drafts, ids
from namzu_store.format.state import State, Traits
from namzu_store.model import Attribution, Body, Replay, ToolResponse
from namzu_store.operations import create, framework_fork


def fork(home: Home, source: Place, replay: Replay, title: str | None) -> str:
    state = family.read(source).state
    scope = Scope(home, Tenant(state.tenant_id, state.traits.tenant))
    new = create.NewSession(
        id=ids.new_id(),
        cwd=ProjectLog(scope, source.slug).file().cwd or state.cwd or "/",
        title=_title(state, replay.messages) if title is None else title,
        agent=state.agent or "agent",
        thread_id=state.thread_id,
        traits=Traits(thread=state.traits.thread, actor=state.traits.actor),
        metadata=values.loads(state.metadata),
    )
    new.traits.forked_from = _briefly(replay.attribution)
    if point := replay.checkpoint:
        origin = {"sessionId": source.id, "turnId": point.turn_id, "checkpointId": point.id}
        new.lineage["forkedFrom"] = origin
    model = state.totals.last.model if state.totals.last else None
    with reading.SessionLog(home.finder, source).opened() as log:
        carried = framework_fork.read(log, replay.attribution)
    if carried:
        framework_fork.name(scope, new, state, carried.framework)
    with create.root(scope, new, None, writer=False) as journal, journal.batch():
        if carried:
            framework_fork.write(journal, carried, model)
        else:
            _write_turns(journal, replay.messages, model or "unknown")
    return new.id


def _title(source: State, bodies: list[Body]) -> str | None:
    """The source's. It need not be set if the fork begins with the prompt that it came from."""
    own = next(map(text.title_of, filter(text.is_prompt, bodies)), None)
    return source.set_title if own == source.prompt_title else source.title


def _briefly(attribution: Attribution) -> Attribution:
    """The fork's messages have the injected results in full; its record keeps only short ones."""
    mutations = tuple(
        m if len(values.dumps(m)) < 4096 else ToolResponse(m.call_id, None, m.is_error)
        for m in attribution.mutations
    )
    return msgspec.structs.replace(attribution, mutations=mutations)


def _write_turns(journal: Journal, bodies: list[Body], model: str) -> None:
    """A turn for each prompt. They used no tokens: the source has paid for them."""
    turns: list[list[Body]] = []
    grouper = TurnGrouper()
    for body in bodies:
        if grouper.starts_turn(text.is_prompt(body)) or not turns:
            turns.append([])
        turns[-1].append(drafts.as_body(body))
    for turn in turns:
        turn_id, message_ids = ids.new_id(), [ids.new_id() for _ in turn]
        journal.write(drafts.turn_started(turn_id, message_ids[0], model))
        for message_id, body in zip(message_ids, turn, strict=True):
            journal.write(drafts.message(turn_id, message_id, body, journal.spill))
        settled = drafts.settlement("completed")
        journal.write(drafts.turn_completed(turn_id, "", settled, journal.spill))
