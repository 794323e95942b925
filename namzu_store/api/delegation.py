"""`View.delegation`."""

from collections.abc import Iterable

from namzu_store import operations
from namzu_store.api import arguments
from namzu_store.engine.scope import Scope
from namzu_store.errors import InvalidInputError
from namzu_store.format import ids
from namzu_store.model import (
    Actor,
    CompletionMode,
    Deliverable,
    Edge,
    EdgeKind,
    EdgeStatus,
    FailureMode,
    Handoff,
    WorkspaceSpec,
)


class Delegation:
    """Links sessions, and hands them off. New children come from `spawn` on a turn or a writer."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def link(
        self,
        parent_id: str,
        child_id: str,
        *,
        kind: EdgeKind = "agent_spawn",
        status: EdgeStatus = "idle",
        description: str | None = None,
        spawned_by: Actor | str | None = None,
        follows_up: Deliverable | None = None,
        failure_mode: FailureMode = "delegate",
        completion_mode: CompletionMode = "summary_ref",
    ) -> Edge:
        """Hang a session that exists, with all below it, from a parent.

        Args:
            parent_id: The parent, as for `View.get`.
            child_id: A session with no parent.
            kind: How it came to be a child.
            status: `pending` and `active` count against the project's width.
            description: The child's task.
            spawned_by: Who started it. A string is a user's id.
            follows_up: What an intervention follows up.
            failure_mode: Stored for your runtime to act on.
            completion_mode: Stored for your runtime to act on.

        Raises:
            RefusedError: The child has a parent, or this would make a cycle or pass a limit.
        """
        above, below = self._scope.require(parent_id), self._scope.require(child_id)
        given = Edge(
            above.id,
            ids.now(),
            kind,
            status,
            description,
            None if spawned_by is None else arguments.actor(spawned_by),
            failure_mode=failure_mode,
            completion_mode=completion_mode,
            follows_up=follows_up,
        )
        edge = arguments.edge(self._scope, given)
        operations.link.link(self._scope.home, above, below, edge)
        return edge

    def update(
        self,
        child_id: str,
        *,
        status: EdgeStatus | None = None,
        description: str | None = None,
        failure_mode: FailureMode | None = None,
        completion_mode: CompletionMode | None = None,
    ) -> Edge:
        """Change the edge from a child's parent, and return it. What is None stays as it is.

        Args:
            child_id: The child, as for `View.get`.
            status: `pending` and `active` count against the project's width.
            description: The child's task.
            failure_mode: Stored for your runtime to act on.
            completion_mode: Stored for your runtime to act on.
        """
        changes: dict[str, object] = {
            "status": status,
            "description": description,
            "failure_mode": failure_mode,
            "completion_mode": completion_mode,
        }
        return operations.link.update(self._scope, self._scope.require(child_id), changes)

    def unlink(self, child_id: str) -> None:
        """Make a child a root.

        Args:
            child_id: The child, as for `View.get`.
        """
        operations.link.unlink(self._scope, self._scope.require(child_id))

    def handoff(
        self,
        id: str,
        to: Actor | str,
        *,
        expected_version: int,
        workspace: WorkspaceSpec | None = None,
    ) -> Handoff:
        """Give an idle session to another actor, who also gets a child session of it.

        Args:
            id: The session, as for `View.get`.
            to: The new owner. A string is a user's id.
            expected_version: The `owner_version` that you last saw.
            workspace: A folder to make for the child.

        Raises:
            VersionConflictError: Someone else handed the session off first.
            RefusedError: It is not idle, or a child of it is still working.
        """
        return self._hand_off(id, [arguments.actor(to)], expected_version, workspace)

    def broadcast(
        self,
        id: str,
        to: Iterable[Actor | str],
        *,
        expected_version: int,
        workspace: WorkspaceSpec | None = None,
    ) -> Handoff:
        """Give each of several actors a child. The session awaits a merge until it is summarised.

        Args:
            id: The session, as for `View.get`.
            to: Two or more recipients.
            expected_version: The `owner_version` that you last saw.
            workspace: A folder to make for each child.

        Raises:
            VersionConflictError: Someone else handed the session off first.
            RefusedError: It is not idle, or a child of it is still working.
        """
        recipients = [
            arguments.actor(who) for who in arguments.listed(to, object, "the recipients")
        ]
        if len(recipients) < 2 or len(set(recipients)) < len(recipients):
            raise InvalidInputError("a broadcast needs two or more recipients, each named once")
        return self._hand_off(id, recipients, expected_version, workspace)

    def _hand_off(
        self, id: str, to: list[Actor], expected: int, workspace: WorkspaceSpec | None
    ) -> Handoff:
        place = self._scope.require(id).warm()
        spec = arguments.optional(workspace, WorkspaceSpec, "the workspace")
        return operations.handoff.hand_off(self._scope.home, place, to, expected, spec)
