"""What every page of a session shows above its own content."""

from typing import NamedTuple

from namzu_store import Annotation, Drill, TreeNode, View
from namzu_store.render.resume import Resume, resume_of


class Heading(NamedTuple):
    drill: Drill
    resume: Resume | None
    whole: TreeNode | None
    """The session with its sub-agents, if it has any."""
    annotations: list[Annotation]


def of(view: View, session_id: str) -> Heading:
    drill = view.drill(session_id)
    whole = view.tree(drill.session.id)[0] if drill.children else None
    return Heading(drill, resume_of(drill.ancestry), whole, view.annotations(drill.session.id))
