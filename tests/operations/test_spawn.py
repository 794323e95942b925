"""Sub-sessions, handoffs, summaries and deletes."""

import pytest

import namzu_store
from namzu_store import (
    Actor,
    Deliverable,
    InvalidInputError,
    LimitExceededError,
    RefusedError,
    SessionAlreadySummarizedError,
    SessionBusyError,
    VersionConflictError,
)
from tests.support import chat, files_of, on_disk, output, python, run, say


@pytest.fixture
def refuses(home):
    """Checks that a call is refused for a reason, and changes nothing on disk."""

    def check(reason, call, *given, **named):
        before = files_of(home)
        with pytest.raises(RefusedError) as error:
            call(*given, **named)
        assert (error.value.reason, files_of(home)) == (reason, before)
        return error.value

    return check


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


def test_links(store, refuses):
    a, b, c, d = (chat(store) for _ in range(4))
    store.delegation.link(b, c)
    store.delegation.link(a, b, description="late", spawned_by="ops", failure_mode="fail_fast")
    assert (store.get(c).root_id, store.get(c).depth) == (a, 2)
    refuses("has_parent", store.delegation.link, d, c)
    refuses("cycle", store.delegation.link, c, a)
    refuses("cycle", store.delegation.link, d, d)
    store.projects.configure("/work", max_depth=2)
    refuses("depth", store.delegation.link, d, a)
    edge = store.delegation.update(b, status="failed", completion_mode="merge_back")
    assert edge == store.get(b).edge
    assert (edge.status, edge.failure_mode, edge.spawned_by) == (
        "failed",
        "fail_fast",
        Actor("ops"),
    )
    store.delegation.unlink(b)
    assert (store.get(c).root_id, store.children(a)) == (b, [])
    refuses("no_parent", store.delegation.unlink, b)
    store.delegation.link(a, b)
    assert store.get(b).edge.status == "idle"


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


def test_a_single_handoff(store, home, refuses):
    id = chat(store, actor="support")
    handoff = store.delegation.handoff(id, "billing", expected_version=0)
    store.delegation.handoff(id, Actor("bot", "agent"), expected_version=1)
    source, child = store.get(id), store.get(handoff.child_ids[0])
    assert (source.actor.id, source.owner_version, source.status) == ("bot", 2, "idle")
    assert source.previous_actors == (Actor("support"), Actor("billing"))
    assert (child.actor.id, child.edge.kind, child.edge.status) == (
        "billing",
        "user_handoff",
        "pending",
    )
    error = refuses("version", store.delegation.handoff, id, "x", expected_version=1)
    assert isinstance(error, VersionConflictError) and (error.expected, error.actual) == (1, 2)
    assert "Handed off to billing" in run(home, "show", id).stdout


def test_a_handoff_says_what_is_pending(store, refuses):
    with store.create_session() as session:
        turn = session.turn("go")
        child = turn.spawn("work")
        refuses("turn", store.delegation.handoff, session.id, "x", expected_version=0)
        turn.pause("ask")
        refuses("decision", store.delegation.handoff, session.id, "x", expected_version=0)
        session.resume_turn().complete()
        refuses("child", store.delegation.handoff, session.id, "x", expected_version=0)
        child.close()
        session.set_locked()
        refuses("locked", store.delegation.handoff, session.id, "x", expected_version=0)
        session.set_locked(False)
        assert store.delegation.handoff(session.id, "x", expected_version=0).owner_version == 1


def test_a_broadcast_awaits_a_merge_until_it_is_summarised(store, refuses):
    id = chat(store, actor="lead")
    refuses("width", store.delegation.broadcast, id, list("abcdefghi"), expected_version=0)
    with pytest.raises(InvalidInputError):
        store.delegation.broadcast(id, ["a", "a"], expected_version=0)
    handoff = store.delegation.broadcast(id, list("abcdef"), expected_version=0)
    assert [(c.actor.id, c.edge.group) for c in store.children(id)] == [
        (who, handoff.id) for who in "abcdef"
    ]
    assert (store.get(id).status, store.get(id).actor.id) == ("awaiting_merge", "lead")
    for session_id in (handoff.child_ids[0], id):
        with store.resume(session_id) as session:
            session.summarize("merged")
    assert (store.get(id).status, store.children(id)[0].edge.status) == ("idle", "idle")


def test_of_twenty_processes_racing_for_a_handoff_one_wins(home, store):
    id = chat(store)
    code = """
store.delegation; print(); input()
try:
    store.delegation.handoff(sys.argv[2], str(os.getpid()), expected_version=0)
    print("won")
except namzu_store.VersionConflictError as error:
    print(error.expected, error.actual)
"""
    racers = [python(code, home, id, stdin=-1) for _ in range(20)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert sorted(output(racer) for racer in racers) == ["0 1"] * 19 + ["won"]
    assert len(store.children(id)) == len(store.sessions(children=True)) - 1 == 1


def test_a_summary_is_recorded_once(store, refuses):
    file = Deliverable("file", path="a.py", sha256="0" * 64, size=3)
    given = {"outcome": "partial", "key_decisions": ["keep Decimal"], "deliverables": [file]}
    with store.create_session() as session:
        session.turn("go")
        with pytest.raises(InvalidInputError, match="4,000"):
            session.summarize("x" * 4001)
        summary = session.summarize("rounding", **given)
        assert session.summarize("rounding", **given) == summary == store.get(session.id).summary
        error = refuses("summarized", session.summarize, "another")
    assert isinstance(error, SessionAlreadySummarizedError) and error.summary_id == summary.id
    assert store.get(session.id).status == "idle" and store.search("decimal")[0].kind == "summary"


def test_delete_is_guarded_idempotent_and_leaves_no_trace(store, home, refuses):
    kept = chat(store, "bystander")
    with store.create_session("/work", "zebrafish") as session, session.turn("zebrafish") as turn:
        session.replace_message(turn.add_message(say("x" * (5 << 20) + " zebrafish")), say("no"))
        with turn.spawn("zebrafish") as child, child.turn("zebrafish") as inner:
            inner.add_usage(prompt_tokens=5)
            inner.spawn("grandchild").close()
        other = session.spawn("other")
        other.close()
        assert store.search("zebrafish")
        with pytest.raises(SessionBusyError):
            store.delete(session.id, subtree=True)
    for id in (session.id, other.id):
        refuses("attached", store.delete, id)
    assert len(store.delete(child.id, subtree=True)) == 2
    assert store.tree(session.id)[0].total_tokens == 0
    assert store.delete(session.id, subtree=True) == [session.id, other.id]
    assert store.delete(session.id) == [] and store.get(session.id) is None
    assert on_disk(home, "zebrafish") == [] and not list(home.glob(f"projects/*/{session.id}*"))
    assert [hit.session_id for hit in store.search("bystander")] == [kept]
    with store._context.index.database.connection() as db:
        db.execute("insert into _words (_words) values ('integrity-check')")


def test_words_of_a_log_that_was_repaired_leave_with_it_too(store, home):
    id = chat(store, "zebrafish")
    store.sync()
    log = store.files(id).log
    log.write_bytes(log.read_bytes().replace(b"\n", b"\r\n"))
    store.sync()
    store.repair(id)
    store.sync()
    store.delete(id)
    assert on_disk(home, "zebrafish") == []


def test_an_unlinked_child_survives_the_parent_whose_folder_it_is_in(store):
    with store.create_session() as session, session.turn("go") as turn, turn.spawn("c") as child:
        child.add_message("mine")
    store.delegation.unlink(child.id)
    store.delete(session.id)
    assert [(s.id, s.parent_id, s.messages) for s in store.sessions()] == [(child.id, None, 1)]
