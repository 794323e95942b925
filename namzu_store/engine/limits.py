"""A project's limits on depth, width and chains of interventions."""

from namzu_store.engine.family import Member, children, parent_of, read
from namzu_store.engine.home import Home
from namzu_store.errors import LimitExceededError, RefusedError
from namzu_store.model import Deliverable, Project


def _within(name: str, needed: int, limit: int, blockers: tuple[str, ...] = ()) -> None:
    if needed > limit:
        raise LimitExceededError(
            f"the project's {name.replace('_', ' ')} limit is {limit}, and this needs {needed}",
            reason=name,
            limit=limit,
            needed=needed,
            blockers=blockers,
        )


def check_depth(project: Project, depth: int) -> None:
    _within("depth", depth, project.max_depth)


def check_width(home: Home, project: Project, parent: Member, adding: int) -> None:
    busy = tuple(child.place.id for child, _ in children(home, parent, only_open=True))
    _within("width", len(busy) + adding, project.max_width, busy)


def check_intervention(
    home: Home, project: Project, child_id: str, artifact: Deliverable | None
) -> None:
    """Follow the summaries that interventions refer to, each to the one before."""
    chain = [child_id]
    while artifact and artifact.kind == "summary" and artifact.session_id:
        place = home.finder.locate(artifact.session_id)
        if place is None:
            return
        if place.id in chain:
            message = f"the interventions would follow each other up in a circle: {place.id}"
            raise RefusedError(message, reason="cycle", blockers=(place.id,))
        chain.append(place.id)
        _within("intervention_depth", len(chain) - 1, project.max_intervention_depth)
        edge, _ = parent_of(home, read(place))
        artifact = edge.follows_up if edge else None
