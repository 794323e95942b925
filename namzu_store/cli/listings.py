"""Prints sessions, trees and search hits."""

import os
from collections.abc import Sequence
from typing import Any

from namzu_store import Annotation, Session, TreeNode
from namzu_store.cli.clock import minute, zone_name
from namzu_store.cli.tables import print_table
from namzu_store.cli.terminal import styled
from namzu_store.render import costs, labels
from namzu_store.render.text import counted, flat

SHORT_ID = 8
_DEEPEST_INDENT = 12


def _label(session: Session) -> str:
    marks = [f"#{tag}" for tag in session.tags]
    marks += ["[damaged]"] * session.damaged
    marks += ["[archived]"] * (session.archived and session.status != "archived")
    return " ".join([session.title or "(untitled)", *marks])


def print_sessions(sessions: Sequence[Session]) -> None:
    updated = f"UPDATED ({zone_name()})"
    cells: dict[str, list[Any]] = {
        "ID": [s.id[-SHORT_ID:] for s in sessions],
        updated: [minute(s.updated_at) for s in sessions],
        "STATUS": [s.status for s in sessions],
        "PROJECT": [os.path.basename(s.cwd or "") or s.project for s in sessions],
        "AGENT": [s.agent and s.agent[:20] for s in sessions],
        "TENANT": [s.tenant and s.tenant[-20:] for s in sessions],
        "THREAD": [s.thread and s.thread[-20:] for s in sessions],
        "OWNER": [s.actor and s.actor.id for s in sessions],
        "PARENT": [s.parent_id and s.parent_id[-SHORT_ID:] for s in sessions],
        "TURNS": [s.turns for s in sessions],
        "TOKENS": [f"{s.tokens:,}" for s in sessions],
        "COST": [costs.shown(s) for s in sessions],
        "TITLE": [_label(s) for s in sessions],
    }
    if len(set(cells["TENANT"])) == 1:
        del cells["TENANT"]
    if set(cells["AGENT"]) == {"agent"}:  # the default, which says nothing
        del cells["AGENT"]
    shown = {name: column for name, column in cells.items() if any(c is not None for c in column)}
    all_idle = set(cells["STATUS"]) == {"idle"}
    print_table(
        list(shown),
        zip(*shown.values(), strict=True),
        right=("TURNS", "TOKENS", "COST"),
        optional=(
            "THREAD", "OWNER", "TURNS", "TOKENS", "PARENT", "TENANT", *(["STATUS"] * all_idle),
            "COST", "AGENT", "PROJECT", updated,
        ),
    )  # fmt: skip


def facts_of(session: Session, annotations: Sequence[Annotation] = ()) -> list[str]:
    """The lines that head `show` and `drill`."""
    edge, summary, fork = session.edge, session.summary, session.forked_from
    used = [counted(session.turns, "turn"), counted(session.messages, "message")]
    used += [counted(session.tool_calls, "tool call"), counted(session.tokens, "token")]
    earlier = "".join(f", after {actor.id}" for actor in reversed(session.previous_actors))
    facts = {
        "id": session.id,
        "status": session.status,
        "project": session.cwd or session.project,
        "when": f"{minute(session.created_at)} to {minute(session.updated_at)} {zone_name()}",
        "used": f"{', '.join(used)}, cost {costs.shown(session)}",
        "model": session.model,
        "agent": session.agent,
        "branch": session.branch,
        "tenant": session.tenant,
        "thread": session.thread,
        "owner": session.actor and f"{session.actor.id} (version {session.owner_version}){earlier}",
        "parent": edge and f"{edge.parent_id} ({edge.kind}, {edge.status})",
        "forked": fork and f"from {fork.session_id}",
        "refs": ", ".join(f"{ref.protocol}:{ref.external_id}" for ref in session.refs),
        "workspace": session.workspace and f"{session.workspace.path} ({session.workspace.kind})",
        "metadata": labels.pairs(session.metadata.items()),
        "annotated": labels.of_session(annotations),
        "summary": summary and f"{summary.outcome}: {summary.text}",
        "bundle": session.bundle,
        "log": session.log_path,
    }
    lines = [styled(flat(_label(session)), bold=True)]
    return lines + [
        styled(f"{name:<10}", dim=True) + flat(str(value)) for name, value in facts.items() if value
    ]


def print_tree(nodes: Sequence[TreeNode]) -> None:
    branches: list[str] = []
    continuing: set[int] = set()
    for node in reversed(nodes):  # from the end, it is known whether a sibling follows
        shown = range(max(1, node.level - _DEEPEST_INDENT), node.level)
        stem = "".join("│ " if level in continuing else "  " for level in shown)
        fork = "├ " if node.level in continuing else "└ "
        branches.append(stem + fork if node.level else "")
        continuing = {level for level in continuing if level < node.level} | {node.level}
    rows = []
    for node, branch in zip(nodes, reversed(branches), strict=True):
        s = node.session
        kind = s.edge.kind if s.edge else ""
        totals = f"{s.tokens:,}", f"{node.total_tokens:,}", costs.shown(node)
        rows.append((s.id[-SHORT_ID:], s.status, kind, *totals, branch + _label(s)))
    numbers = ("OWN TOKENS", "ALL TOKENS", "ALL COST")
    headers = ("ID", "STATUS", "KIND", *numbers, "TITLE")
    print_table(headers, rows, right=numbers, optional=("KIND", "OWN TOKENS", "STATUS"))
