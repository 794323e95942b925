"""Claude Code's transcripts: `<slug>/<session>.jsonl`, and `agent-<id>.jsonl` for sub-agents."""

import os
from collections.abc import Iterator
from typing import Any

from namzu_store.dialects import foreign
from namzu_store.dialects.claude import Line
from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.claude_code import families, kinds
from namzu_store.transfer.importers.claude_code.families import Plan
from namzu_store.transfer.importers.claude_code.heads import PROTOCOL, Head, ref_of
from namzu_store.transfer.importers.claude_code.reading import Reading
from namzu_store.transfer.importers.events import Found, Merged, Parent, SourceSession
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit


def default_path() -> str:
    return os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", "projects")


def find(path: str, problems: list[Problem]) -> list[Unit]:
    inner = f"{path}/projects"
    paths = files.walk(inner if os.path.isdir(inner) else path, problems, ("tool-results",))
    return [Unit([file]) for file in paths if file.endswith(".jsonl") or file == path]


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    plan: Plan = unit.hint
    if head := plan.head:
        if plan.is_merged:
            merged = Merged(ref_of(head.name), head.root, Reading(plan, head, [], earlier).events)
            yield merged
            head = head.renamed if merged.is_cut_off else head
        yield _session(plan, head, problems, earlier)
    else:
        for record in files.records(plan.path, Line, problems):
            yield from kinds.unknown(record.value)
    yield from plan.titles


def _session(
    plan: Plan, head: Head, problems: list[Problem], earlier: EarlierImports
) -> SourceSession:
    parent, meta = None, None
    if head.agent:
        beside = plan.path.removesuffix(".jsonl") + ".meta.json"
        meta = files.document(beside, dict[str, Any], problems)
        above = foreign.text(meta, "parentAgentId")
        parent = Parent(
            ref_of(f"{head.session}/agent-{above}" if above else head.session),
            head.at,
            description=foreign.text(meta, "description"),
            tool_call_id=foreign.text(meta, "toolUseId"),
        )
    reading = Reading(plan, head, problems, earlier)
    return SourceSession(
        ref=ref_of(head.name),
        cwd=head.cwd,
        at=head.at,
        agent=foreign.text(meta, "agentType") or PROTOCOL,
        more_refs=(head.root_ref,),
        parent=parent,
        forked_from=ref_of(plan.forked_from) if plan.forked_from and not parent else None,
        events=reading.events,
        resume=reading.resume,
    )


SOURCE = Source(default_path, find, read, families.group)
