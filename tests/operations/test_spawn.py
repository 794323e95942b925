"""Sub-sessions and their limits."""

import pytest

import namzu_store
from namzu_store import Deliverable, InvalidInputError, LimitExceededError
from tests.support import chat, output, python


def test_depth_is_limited(store, refuses):
    session = store.create_session("/work")
    for _ in range(4):
        session = session.turn("go").spawn("deeper")
    assert store.get(session.id).depth == 4
    error = refuses("depth", session.spawn, "too deep")
    assert isinstance(error, LimitExceededError) and (error.limit, error.needed) == (4, 5)


def test_width_counts_only_children_that_are_still_working(store, refuses):
    store.projects.configure("/work", max_width=2)
    with store.create_session("/work") as session, session.turn("go") as turn:
        first, second = turn.spawn("1"), session.spawn("2")
        assert set(refuses("width", turn.spawn, "3").blockers) == {first.id, second.id}
        first.close()
        spawned = [first.id, second.id]
        for number in range(10):
            with turn.spawn(str(number)) as child:
                spawned.append(child.id)
    assert [child.id for child in store.children(session.id)] == spawned
    assert "/subagents/" not in store.get(second.id).log_path


def test_a_child_may_outlive_its_turn_and_a_busy_parent(store, home):
    with store.create_session() as session, session.turn("go") as turn:
        first, second = turn.spawn("1"), turn.spawn("2")
    first.close()
    assert "turnId" not in list(store.records(session.id))[-1].data
    with namzu_store.open(home) as other, other.resume(session.id):
        second.close()
    assert [child.edge.status for child in store.children(session.id)] == ["idle", "idle"]


@pytest.mark.slow
def test_racing_spawns_never_pass_the_width(home, store):
    id = chat(store)
    code = """
try:
    with store.resume(sys.argv[2], wait=100) as session:
        child = session.spawn("racer")
    print("spawned")
except namzu_store.LimitExceededError:
    print("refused")
os._exit(0)
"""
    results = [output(racer) for racer in [python(code, home, id) for _ in range(12)]]
    assert (results.count("spawned"), len(store.children(id))) == (8, 8)


def test_intervention_chains_are_stored_limited_and_never_circular(store, refuses):
    store.projects.configure("/work", max_intervention_depth=3)
    previous = first = second = chat(store)
    with store.create_session("/work") as host:
        for _ in range(3):
            with host.spawn(
                "follow up", follows_up=Deliverable("summary", session_id=previous)
            ) as child:
                assert store.get(child.id).edge.follows_up.session_id == previous
                second, previous = child.id if previous == first else second, child.id
        refuses(
            "intervention_depth",
            host.spawn,
            "more",
            follows_up=Deliverable("summary", session_id=previous),
        )
    circular = Deliverable("summary", session_id=second)
    refuses(
        "cycle", store.delegation.link, host.id, first, kind="intervention", follows_up=circular
    )
    with pytest.raises(InvalidInputError, match="follows_up"):
        store.delegation.link(host.id, first, kind="intervention")


@pytest.mark.parametrize("in_a_turn", [True, False])
@pytest.mark.parametrize(("ending", "status"), [("resume", "idle"), ("abandon", "failed")])
def test_a_child_that_paused_ends_with_the_writer_that_ends_its_turn(
    store, in_a_turn, ending, status
):
    store.projects.configure("/work", max_width=1)
    with store.create_session("/work") as parent:
        spawner = parent.turn("go") if in_a_turn else parent
        for _ in range(2):
            with spawner.spawn("ask") as child:
                child.turn("work").pause("needs approval")
            with store.resume(child.id) as again:
                again.rename("still waiting")
            assert store.get(child.id).edge.status == "active"
            with store.resume(child.id) as again:
                again.resume_turn().complete() if ending == "resume" else again.abandon_turn()
            assert store.get(child.id).edge.status == status
