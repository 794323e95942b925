"""The paths of a session's files."""

from namzu_store import values
from namzu_store.errors import InvalidInputError
from namzu_store.format import ids
from namzu_store.lazy import pathlib
from namzu_store.log import layout


class SessionFiles:
    """Names a session's files, for hosts that keep their own there. Nothing is made.

    Attributes:
        log: The session's log.
        folder: The folder of its side files.
        file_history: The folder for earlier versions of the files that it edits.
        lease: The copy of its lease that is for people to read.
        project_memory: The project's folder for memory files.
    """

    def __init__(self, log: str, project: str) -> None:
        self.log = pathlib.Path(log)
        self.folder = pathlib.Path(layout.session_folder(log))
        self.file_history = self.folder / "file-history"
        self.lease = pathlib.Path(layout.lease_copy(str(self.folder)))
        self.project_memory = pathlib.Path(project, "memory")
        self._project = project

    def _named(self, folder: str, name: str) -> "pathlib.Path":
        return self.folder / folder / f"{layout.segment(name, 'the id')}.json"

    def task(self, id: str) -> "pathlib.Path":
        """Return the path of a task's file.

        Args:
            id: The task's id.
        """
        return self._named("tasks", id)

    def goal(self, id: str) -> "pathlib.Path":
        """Return the path of a goal's file.

        Args:
            id: The goal's id.
        """
        return self._named("goals", id)

    def feedback(self, message_id: str) -> "pathlib.Path":
        """Return the path of the feedback on a message.

        Args:
            message_id: The message's id.
        """
        return self._named("feedback", _uuid(message_id))

    def budget(self, root_turn_id: str) -> "pathlib.Path":
        """Return the path of a budget's file.

        Args:
            root_turn_id: The turn that the budget belongs to.
        """
        return self._named("budgets", _uuid(root_turn_id))

    def checkpoint(self, id: str) -> "pathlib.Path":
        """Return the path of a checkpoint's file.

        Args:
            id: The checkpoint's id.
        """
        return self.folder / layout.checkpoint_in_folder(_uuid(id))

    def spill(self, key: str) -> "pathlib.Path":
        """Return the path of a body that was too large for its line.

        Args:
            key: The key that it was spilled under.
        """
        return self.folder / layout.spill_in_folder(values.label(key, "a spill's key"))

    def spill_manifest(self, key: str) -> "pathlib.Path":
        """Return the path of a spill's manifest.

        Args:
            key: The key that it was spilled under.
        """
        return pathlib.Path(f"{self.spill(key)}.manifest.json")

    def child_log(self, child_id: str) -> "pathlib.Path":
        """Return the path of the log of a child that a turn spawned.

        Args:
            child_id: The child's id.
        """
        return pathlib.Path(layout.child_log(str(self.log), _uuid(child_id)))

    def child_meta(self, child_id: str) -> "pathlib.Path":
        """Return the path of the file that describes such a child.

        Args:
            child_id: The child's id.
        """
        return pathlib.Path(layout.child_meta(str(self.child_log(child_id))))

    def resident(self, agent_key: str) -> "pathlib.Path":
        """Return the path of a resident agent's folder in the project.

        Args:
            agent_key: The agent's key.
        """
        return pathlib.Path(self._project, "residents", layout.segment(agent_key, "an agent key"))


def _uuid(given: str) -> str:
    if not isinstance(given, str) or not ids.is_uuid(given):
        raise InvalidInputError(f"{given!r:.60} is not a UUID")
    return given
