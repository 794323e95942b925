"""Cuts off a conversation that the first release appended to an earlier one with its id."""

from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.format import chain, facts, ids
from namzu_store.format import records as r
from namzu_store.format.chain import Draft
from namzu_store.log.reader import LogFile
from namzu_store.operations import create, replace
from namzu_store.transfer.importers.events import Merged, Message
from namzu_store.transfer.recording.stored import Survey

_WRITER_WAIT = 5.0


class _Start(create.NewSession):
    """Only the first line. The others are copied, and so keep their numbers."""

    def records(self, project_id: str, tenant: Tenant, home_id: str | None = None) -> list[Draft]:
        return super().records(project_id, tenant, home_id)[:1]


def cut_off(scope: Scope, merged: Merged, dry_run: bool) -> bool:
    """Not if anything would be lost: a message that the source lacks, or a turn of the user's."""
    session_id, journals = scope.tenant.session_id(merged.ref), scope.home.journals
    place, writer = scope.home.finder.locate(session_id), journals.of_writers.get(session_id)
    if place is None or place.cold or (writer and not writer.appender.closed):
        return False
    with journals.editing(session_id, _WRITER_WAIT) as journal, journal.read() as log:
        survey = Survey(log)
        parts = _parts(log, ids.derived_id("message", merged.first))
        if parts is None or survey.state.traits.imported > 1 or not survey.is_replaceable:
            return False
        kept, later = parts
        for event in merged.events():
            if isinstance(event, Message):
                keys = filter(None, (event.key, event.message_key, event.part_of))
                later -= {ids.derived_id("message", key) for key in keys}
        if later or dry_run:
            return not later
        state = survey.state
        start = _Start(id=session_id, cwd="", agent=merged.ref.protocol, at=state.created_at)
        with replace.Replacement(scope, journal, start, state) as new:
            with new.journal.batch():
                for offset in kept[1:]:
                    fields = log.fields_at(offset)
                    record = chain.draft_of(fields)
                    record.id = fields["id"]
                    new.journal.write(record)
                new.copy(log, [at for at in survey.additions if at > kept[-1]], state.created_at)
            new.swap()
    return True


def _parts(log: LogFile, first: str) -> tuple[list[int], set[str]] | None:
    """Where the records before a message's turn are, and the ids of the messages from there on."""
    kept: list[int] = []
    later: set[str] = set()
    has_earlier = is_cut = follows_continuation = False
    for batch in log.batches():
        for record, offset in zip(batch.records, batch.offsets, strict=True):
            if is_cut:
                later.update([record.message_id] if isinstance(record, r.Message) else [])
            elif isinstance(record, r.TurnStarted) and record.user_message_id == first:
                is_cut, kept = True, kept[:-1] if follows_continuation else kept
            else:
                kept.append(offset)
                has_earlier |= isinstance(record, r.Message)
                action = record.action if isinstance(record, r.Audit) else None
                follows_continuation = action == f"{facts.ACTION_PREFIX}continuation"
    return (kept, later) if is_cut and has_earlier else None
