"""`View.replay`."""

from collections.abc import Iterable

from namzu_store import engine, operations
from namzu_store.api import arguments
from namzu_store.engine.scope import Scope
from namzu_store.index.query import catalogue
from namzu_store.model import Checkpoint, CompletedTool, Decision, Replay, ToolResponse


class Replays:
    """Reads checkpoints and what a turn has done, and starts again from an earlier point."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def checkpoints(self, id: str) -> list[Checkpoint]:
        """List a session's checkpoints, oldest first.

        Args:
            id: The session, as for `View.get`.

        Raises:
            DamagedDataError: One is damaged. A short list would resume from the wrong point.
        """
        with engine.reading.SessionLog.of(self._scope, id).opened() as log:
            return engine.checkpoints.every(log)

    def checkpoint(self, id: str, checkpoint: str = "latest") -> Checkpoint:
        """Return one checkpoint.

        Args:
            id: The session, as for `View.get`.
            checkpoint: Its id, or `latest`: the highest iteration of the last turn that has any.
        """
        with engine.reading.SessionLog.of(self._scope, id).opened() as log:
            return engine.checkpoints.named(log, arguments.text(checkpoint, "the checkpoint"))

    def completed_tools(self, id: str, turn_id: str | None = None) -> dict[str, CompletedTool]:
        """Return a turn's finished tool calls by their ids, so that none is made twice.

        Args:
            id: The session, as for `View.get`.
            turn_id: By default the last turn.
        """
        turn = arguments.optional(turn_id, str, "a turn's id")
        return engine.tools.completed_tools(engine.reading.SessionLog.of(self._scope, id), turn)

    def pending_decisions(self, id: str | None = None) -> list[Decision]:
        """List what paused turns wait on.

        Args:
            id: One session, as for `View.get`. By default every session.
        """
        home, tenant = self._scope
        if id is None:
            return home.query(lambda db: catalogue.pending_decisions(db, tenant.id))
        place, digest = engine.family.read(self._scope.require(id))
        known, waiting = digest.whole().facts["decision"], digest.state.open_decisions
        return [catalogue.decision(key, place.id, known[key]) for key in waiting]

    def decisions(self, id: str) -> list[Decision]:
        """List all that a session has asked, oldest first, each with its verdict and who gave it.

        Args:
            id: The session, as for `View.get`. It may be in cold storage.
        """
        place, digest = engine.family.read(self._scope.require(id))
        known = dict(digest.whole().facts["decision"])
        return [catalogue.decision(key, place.id, data) for key, data in known.items()]

    def prepare(
        self,
        id: str,
        checkpoint: str = "latest",
        *,
        at_message: str | int | None = None,
        mutations: Iterable[ToolResponse] = (),
    ) -> Replay:
        """Return the conversation as it was at an earlier point. Nothing is written.

        Args:
            id: The session, as for `View.get`.
            checkpoint: A checkpoint's id, `latest`, or `emergency` for all that reached the log.
            at_message: Stop after this message instead, named by its id or its `seq`.
            mutations: Answers to put in for tool calls that were still pending.

        Raises:
            MutationNotApplicableError: A mutation names a call that is not pending.
        """
        if not isinstance(at_message, int):
            arguments.optional(at_message, str, "the message")
        return engine.replay.prepare(
            engine.reading.SessionLog.of(self._scope, id),
            "emergency" if at_message is not None else arguments.text(checkpoint, "the checkpoint"),
            at_message,
            tuple(arguments.listed(mutations, ToolResponse, "the mutations")),
        )

    def fork(
        self,
        id: str,
        checkpoint: str = "emergency",
        *,
        at_message: str | int | None = None,
        mutations: Iterable[ToolResponse] = (),
        title: str | None = None,
    ) -> str:
        """Write what `prepare` gives as a new session that outlives its source; return its id.

        Args:
            id: The session, as for `View.get`.
            checkpoint: A checkpoint's id, `latest`, or `emergency` for all that reached the log.
            at_message: Stop after this message instead, named by its id or its `seq`.
            mutations: Answers to put in for tool calls that were still pending.
            title: By default the source's.
        """
        replay = self.prepare(id, checkpoint, at_message=at_message, mutations=mutations)
        named = None if title is None else arguments.title(title)
        return operations.fork.fork(self._scope.home, self._scope.require(id), replay, named)
