"""When a child hangs from its parent.

A child's log names its parent (the claim). The parent's log commits the edge and holds later
changes to it (the patch). Both the index and the writers decide by `attachment`.
"""

from typing import Any, Literal

import msgspec

from namzu_store.model import Edge, EdgeStatus

OPEN_EDGES = ("pending", "active")


class Claim(msgspec.Struct, frozen=True, omit_defaults=True):
    """`declared` stands on its own. `provisional` is a child that does not exist until its
    parent commits it; `linked`, a session that is a root until then."""

    edge: Edge
    mode: Literal["declared", "provisional", "linked"] = "declared"
    root_id: str | None = None
    depth: int = 1


def attachment(
    claim: Claim | None, parent_exists: bool, patch: dict[str, Any] | None
) -> tuple[bool, Edge | None]:
    """Whether the session exists, and its edge if it has a parent."""
    if claim is None:
        return True, None
    if patch is None:
        if claim.mode == "linked":
            return True, None
        return claim.mode == "declared" or not parent_exists, claim.edge
    if patch.get("removed"):
        return True, None
    changes = {name: patch[name] for name in Edge.__struct_fields__ if name in patch}
    return True, msgspec.structs.replace(claim.edge, **changes)


def edge_status(recorded: EdgeStatus, *, cold: bool, outcome: str | None, turns: int) -> EdgeStatus:
    """What the child's own log says settles an edge that the parent still has as open."""
    if cold:
        return "archived"
    if recorded not in OPEN_EDGES:
        return recorded
    if outcome:
        return "failed" if outcome == "failed" else "idle"
    return "active" if turns else recorded
