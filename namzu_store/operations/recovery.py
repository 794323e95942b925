"""What the next writer does about an operation that a crash cut short."""

from namzu_store.engine.home import Home
from namzu_store.engine.journal import Journal
from namzu_store.operations import children, delete, delete_tenant, intents, move


def finish_change(home: Home) -> None:
    """A delete or a move is committed by its intent file, and so is finished."""

    def steps(intent: intents.Intent) -> None:
        if intent.move:
            move.finish(home, intent)
        elif intent.projects is not None:
            delete_tenant.finish(home, intent)
        else:
            delete.finish(home, intent)

    intents.finish(home, steps)


def dispose_of_workspaces(home: Home) -> None:
    intents.dispose_of_workspaces(home)


def undo_spawns(home: Home, parent: Journal) -> None:
    """Children are committed by their parent's record, and so without it are removed."""
    children.undo_uncommitted(home, parent)
