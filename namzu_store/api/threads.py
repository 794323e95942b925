"""`View.threads`."""

import builtins

from namzu_store import operations, values
from namzu_store.api import arguments
from namzu_store.engine.scope import Scope
from namzu_store.model import PathLike, Session, Thread


def _named(name: str, project: PathLike) -> tuple[str, str]:
    return arguments.text(name, "a thread's name"), arguments.directory(project)


class Threads:
    """Groups the sessions of one project. `create_session` makes a thread on first use."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._checked: dict[str, int] = {}

    def create(self, name: str, project: PathLike = ".") -> Thread:
        """Make a thread, or return the one of that name.

        Args:
            name: Up to 256 characters.
            project: A working directory or a slug. A new project is made.
        """
        values.label(name, "a thread's name", 256)
        return operations.threads.create(self._scope, *_named(name, project))

    def get(self, name: str, project: PathLike = ".") -> Thread | None:
        """Return a thread, or None if there is no such one.

        Args:
            name: The thread's name or id.
            project: A working directory or a slug.
        """
        return operations.threads.get(self._scope, *_named(name, project))

    def sessions(self, name: str, project: PathLike = ".") -> builtins.list[Session]:
        """List a thread's sessions, oldest first.

        Args:
            name: The thread's name or id.
            project: A working directory or a slug.
        """
        thread = operations.threads.require(self._scope, *_named(name, project))
        return operations.threads.members(self._scope, thread, self._checked)

    def archive(self, name: str, project: PathLike = ".") -> Thread:
        """Close a thread to new sessions, spawns and handoffs.

        Args:
            name: The thread's name or id.
            project: A working directory or a slug.

        Raises:
            RefusedError: Some of its sessions are busy. `blockers` names them.
        """
        return operations.threads.archive(self._scope, *_named(name, project), self._checked)

    def delete(self, name: str, project: PathLike = ".") -> None:
        """Delete a thread. One that does not exist is no error.

        Args:
            name: The thread's name or id.
            project: A working directory or a slug.

        Raises:
            RefusedError: It still has sessions.
        """
        operations.threads.delete(self._scope, *_named(name, project), self._checked)

    def list(self, project: PathLike = ".") -> builtins.list[Thread]:
        """List a project's threads, oldest first.

        Args:
            project: A working directory or a slug.
        """
        return operations.threads.every(self._scope, arguments.directory(project))
