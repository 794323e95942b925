"""What the owner and a tenant can both do."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from namzu_store import api, engine, operations, values
from namzu_store.api import arguments
from namzu_store.api.queries import Queries
from namzu_store.log import layout
from namzu_store.model import (
    Actor,
    Annotation,
    ExternalRef,
    PathLike,
    RedactReport,
    Secret,
    WorkspaceSpec,
)


class View(Queries):
    """Reads and writes a store as one tenant. Get one from `Store.for_tenant`.

    Lists hold only the tenant's data, and another tenant's id raises TenantIsolationError.
    Threads may share a view.
    """

    @property
    def tenant(self) -> str | None:
        """The tenant's name, or None for the owner."""
        return self._tenant.name

    def create_session(
        self,
        cwd: PathLike = ".",
        title: str | None = None,
        *,
        tags: Iterable[str] = (),
        ref: ExternalRef | None = None,
        thread: str | None = None,
        actor: Actor | str | None = None,
        agent: str = "agent",
        workspace: WorkspaceSpec | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> "api.writer.SessionWriter":
        """Start a session and return its writer.

        Args:
            cwd: The working directory, which says what project the session is in.
            title: Without one, the start of the first prompt is shown.
            tags: Labels to filter by.
            ref: Your own name for the session. Its id is then `id_for(ref)`.
            thread: The name of a thread to put it in, which is made if it is new.
            actor: Who owns the session. A string is a user's id.
            agent: The name of the agent that runs it.
            workspace: A folder to make for it to work in.
            metadata: Your own fields to filter by: a JSON object of up to 256 keys and 64 KiB.

        Raises:
            RefusedError: There is a session for `ref`, or the thread is archived.
        """
        writer = operations.writers.of_new_session(
            self._scope,
            arguments.directory(cwd),
            None if title is None else arguments.title(title),
            arguments.optional(ref or None, ExternalRef, "the reference"),
            tags=arguments.tags(tags),
            thread=None if thread is None else values.label(thread, "a thread's name", 256),
            actor=None if actor is None else arguments.actor(actor),
            agent=values.label(agent, "an agent's name", 256),
            workspace=workspace,
            metadata=arguments.metadata(metadata),
        )
        return api.writer.SessionWriter(self._scope, writer)

    def resume(
        self, id: str, *, wait: float = 0, brief: bool = False
    ) -> "api.writer.SessionWriter":
        """Open a session's writer again.

        Args:
            id: The session, as for `get`.
            wait: Seconds to wait for another writer to close.
            brief: Open faster, for a writer that closes within moments: no lease is renewed.

        Raises:
            SessionBusyError: Another writer still has the session.
        """
        place, patience = self._scope.require(id), arguments.seconds(wait, "the wait")
        writer = operations.writers.of_session(self._home, place.id, patience, brief=brief)
        return api.writer.SessionWriter(self._scope, writer)

    def get_or_create(
        self,
        ref: ExternalRef,
        cwd: PathLike = ".",
        title: str | None = None,
        *,
        wait: float = 30,
        metadata: Mapping[str, Any] | None = None,
    ) -> "api.writer.SessionWriter":
        """Open the writer of a reference's session, starting the session if there is none.

        Racing processes get the same session, one after the other.

        Args:
            ref: Your own name for the session.
            cwd: The working directory of a new session.
            title: The title of a new session.
            wait: Seconds to wait for another writer to close.
            metadata: The metadata of a new session.
        """
        writer = operations.writers.of_reference(
            self._scope,
            arguments.instance(ref, ExternalRef, "the reference"),
            arguments.directory(cwd),
            arguments.optional(title, str, "the title"),
            arguments.seconds(wait, "the wait"),
            arguments.metadata(metadata),
        )
        return api.writer.SessionWriter(self._scope, writer)

    def annotate(self, id: str, name: str, value: Any, *, message_id: str | None = None) -> None:
        """Record feedback. It does not wait for the session's writer, or move it up in lists.

        Args:
            id: The session, as for `get`.
            name: What it is, such as `thumbs`. A message has one value of each name, the last.
            value: Any JSON value of up to 64 KiB. None takes the annotation back.
            message_id: The message that it is about. By default it is about the whole session.

        Raises:
            NotFoundError: The session has no such message.
        """
        engine.annotations.annotate(
            self._scope,
            id,
            values.label(name, "an annotation's name", 256),
            arguments.label_value(value, "an annotation's value"),
            None if message_id is None else values.label(message_id, "a message's id"),
        )

    def annotations(self, id: str) -> list[Annotation]:
        """List the annotations of a session and of its messages, oldest first.

        Args:
            id: The session, as for `get`. It may be in cold storage.
        """
        return engine.annotations.read(self._scope, id)

    def delete(
        self, id: str, *, subtree: bool = False, force: bool = False, wait: float = 0
    ) -> list[str]:
        """Remove a session's log, side files, bundle, workspace and rows; return the ids removed.

        Its description goes from its parent's log.

        Args:
            id: The session, as for `get`. One that does not exist is no error.
            subtree: Also remove all below it. A session with a parent or children needs this.
            force: Go on although a workspace has uncommitted work.
            wait: Seconds to wait for writers to close.
        """
        patience = arguments.seconds(wait, "the wait")
        return operations.delete.delete(self._scope, id, subtree, force, patience)

    def redact(
        self, text: str | Iterable[str], session: str | None = None, *, wait: float = 0
    ) -> RedactReport:
        """Take a text out of logs, side files, notes, bundles and the index, for good.

        Args:
            text: What must go, of 6 characters or more, or several such texts.
            session: Only this session, as for `get`, and those below it.
            wait: Seconds to wait for the writers of sessions that hold it.

        Raises:
            NotErasedError: It may be left somewhere, as in a busy session. All else is done.
        """
        texts, patience = arguments.erasable(text), arguments.seconds(wait, "the wait")
        return operations.redact.redact(self._scope, texts, session, patience)

    def find_secrets(
        self,
        session: str | None = None,
        *,
        on_unsearched: Callable[[str, str], object] | None = None,
    ) -> list[Secret]:
        """List what looks like a secret wherever `redact` reaches. It reads everything.

        Args:
            session: Only this session, as for `get`, and those below it.
            on_unsearched: Called with the id or path of what cannot be searched, such as encrypted
                state, and why. Without it, that is a warning.
        """
        listener = arguments.function(on_unsearched, "on_unsearched")
        return operations.find_secrets.find(self._scope, session, listener)

    def files(self, id: str) -> "api.files.SessionFiles":
        """Return the paths of a session's files.

        Args:
            id: The session, as for `get`.
        """
        place = self._scope.require(id)
        project = layout.project_folder(self._home.path, place.slug)
        return api.files.SessionFiles(layout.log_of(place.path), project)

    @cached_property
    def projects(self) -> "api.projects.Projects":
        """Names, limits and moves projects."""
        return api.projects.Projects(self._scope)

    @cached_property
    def threads(self) -> "api.threads.Threads":
        """Groups a project's sessions."""
        return api.threads.Threads(self._scope)

    @cached_property
    def delegation(self) -> "api.delegation.Delegation":
        """Links sessions, and hands them off."""
        return api.delegation.Delegation(self._scope)

    @cached_property
    def replay(self) -> "api.replay.Replays":
        """Reads checkpoints, and starts again from an earlier point."""
        return api.replay.Replays(self._scope)

    @cached_property
    def archive(self) -> "api.archive.Archive":
        """Moves sessions into cold storage and back."""
        return api.archive.Archive(self._scope)

    @cached_property
    def memory(self) -> "api.memory.Memory":
        """Keeps a project's notes."""
        return api.memory.Memory(self._scope)

    @cached_property
    def workspaces(self) -> "api.workspaces.Workspaces":
        """Makes and disposes of the folders that sessions work in."""
        return api.workspaces.Workspaces(self._scope)
