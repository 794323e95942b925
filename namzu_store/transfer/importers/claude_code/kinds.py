"""The kinds of line that we know of."""

from namzu_store.dialects.claude import Line
from namzu_store.transfer.importers.events import Unknown

IN_TREE = frozenset({"user", "assistant", "attachment", "system", "progress"})
_KNOWN = IN_TREE | {
    "summary", "ai-title", "custom-title", "cost-state", "queue-operation",
    # The rest is bookkeeping.
    "agent-color", "agent-name", "agent-setting", "api-request", "api-request-blob",
    "api-request-route", "api-request-shape", "atis-latch", "attribution-snapshot",
    "bridge-session", "content-replacement", "file-history-delta", "file-history-snapshot",
    "frame-link", "last-prompt", "mode", "permission-mode", "pr-link", "relocated", "result",
    "started", "tag", "tools-used", "worktree-state",
}  # fmt: skip


def unknown(line: Line) -> list[Unknown]:
    return [] if line.type in _KNOWN else [Unknown(line.type or "(no type)")]
