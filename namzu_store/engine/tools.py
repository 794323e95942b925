"""The tool calls that a turn has finished."""

from namzu_store.dialects import text
from namzu_store.engine.reading import SessionLog, turn_records
from namzu_store.format import fold
from namzu_store.format import records as r
from namzu_store.log import spills
from namzu_store.model import CompletedTool


def completed_tools(session: SessionLog, turn_id: str | None) -> dict[str, CompletedTool]:
    with session.opened() as log:
        records = turn_records(log, turn_id)[::-1]
    replaced = {x.target_message_id: x for x in records if isinstance(x, r.MessageReplaced)}
    names: dict[str, str | None] = {}
    done: dict[str, CompletedTool] = {}
    reported: set[str] = set()
    for record in records:
        if isinstance(record, r.ToolExecuting | r.ToolCompleted):
            names[record.tool_use_id] = record.tool_name
        if isinstance(record, r.ToolCompleted):
            key = record.tool_use_id
            done[key] = CompletedTool(key, record.tool_name, record.result, record.is_error)
            reported.add(key)
        elif isinstance(record, r.Message) and record.content:
            names.update((call.id, call.name) for call in text.tool_calls(record.content))
            if text.tool_results(record.content):
                source = fold.source_of(replaced.get(record.message_id, record))
                (body,) = spills.bodies(log.path, record.seq, source)
                for key, result, is_error in text.tool_results(body):
                    is_error = done[key].is_error if key in reported else is_error
                    done[key] = CompletedTool(key, names.get(key), result, is_error)
                    reported.discard(key)
    return done
