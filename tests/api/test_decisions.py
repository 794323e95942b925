from namzu_store import Actor
from tests.logs import Log
from tests.support import shown

ASKED = {"type": "tool_review", "tool": "pay"}
ANSWER = {"action": "reject_tools", "feedback": None, "edits": {"amount": None}}


def test_a_verdict_and_who_gave_it_are_read_back_also_from_cold_storage(store, tmp_path):
    view = store.for_tenant("acme")
    with view.create_session() as session:
        for who in ("ann", Actor("policy", "system"), None):
            asked = session.turn("pay").pause("over the limit", request=ASKED)
            assert view.replay.decisions(session.id)[-1] == asked and asked.verdict is None
            assert view.replay.pending_decisions() == [asked]
            if who:
                session.resolve_decision(asked.id, ANSWER, by=who)
            session.abandon_turn()
    first, *_ = found = view.replay.decisions(session.id)
    outcomes = [(d.status, d.verdict, d.resolved_by, d.resolved_at) for d in found]
    assert [outcome[:3] for outcome in outcomes] == [
        ("resolved", "reject_tools", Actor("ann")),
        ("resolved", "reject_tools", Actor("policy", "system")),
        ("expired", None, None),
    ]
    assert first.decision == ANSWER and all(d.resolved_at >= d.requested_at for d in found)
    assert ("notice", "Decided by ann: reject_tools") in shown(view, session.id)
    query = """select verdict, resolved_by, resolved_by_kind, resolved_at,
               json_type(decision, '$.feedback') from decisions where id = ?"""
    (row,) = store.sql(query, [first.id])
    assert [*row.values()] == ["reject_tools", "ann", "user", first.resolved_at, "null"]
    view.archive.put(session.id, tmp_path / "cold")
    cold = view.replay.decisions(session.id)
    assert [(d.status, d.verdict, d.resolved_by, d.resolved_at) for d in cold] == outcomes
    assert (cold[0].request, cold[0].decision) == (
        {"type": "tool_review"},
        {"action": "reject_tools"},
    )


def test_another_programs_decisions_are_read_whatever_they_leave_out(reader, home):
    log = Log(home)
    log.start("go")
    for key in "abcd":
        log.add("decision_requested", decisionId=key, request=ASKED)
    helper = {"kind": "agent", "agentId": "reviewer"}
    log.add("decision_resolved", decisionId="a", decision={"action": "continue"}, resolvedBy=helper)
    log.add(
        "decision_resolved",
        decisionId="b",
        decision={"action": "abort"},
        resolvedBy={"kind": "user"},
    )
    log.add("decision_resolved", decisionId="c", decision=7, resolvedBy={"kind": []})
    log.add("decision_expired", decisionId="d")
    assert [(d.status, d.verdict, d.resolved_by) for d in reader.replay.decisions(log.id)] == [
        ("resolved", "continue", Actor("reviewer", "agent")),
        ("resolved", "abort", Actor("")),
        ("resolved", None, None),
        ("expired", None, None),
    ]
    rows = reader.sql("select resolved_by from decisions where resolved_at is not null order by id")
    assert [row["resolved_by"] for row in rows] == ["reviewer", "", None, None]
    assert [text for kind, text in shown(reader, log.id) if kind == "notice"] == [
        "Decided by reviewer: continue",
        "Decided by the user: abort",
        "Decided: ",
        "The decision expired without an answer.",
    ]
