"""What rows make of records: titles, usage and references."""

from namzu_store import ExternalRef
from tests.logs import Log, new_id, usage


def test_huge_and_image_only_prompts_give_short_titles_without_base64(home, reader):
    data = "QUJD" * 5000
    huge = Log(home).turn("word " * 200_000)
    image = Log(home).turn([{"type": "image", "source": {"type": "base64", "data": data}}])
    inline = Log(home).turn(f"look data:image/png;base64,{data} here")
    titles = [reader.get(log.id).title for log in (huge, image, inline)]
    assert len(titles[0]) <= 80 and titles[1:] == ["[image]", "look data:image/png here"]
    assert reader.search("QUJD*") == reader.search("QUJD", exact=True) == []


def test_usage_of_open_and_interrupted_turns_is_the_last_reported(home, reader):
    log = Log(home).turn("a", tokens=100, cost=0.1)
    log.start("b")
    log.add("token_usage_updated", **usage(5)).add("token_usage_updated", **usage(20, 0.2))
    assert (reader.get(log.id).tokens, reader.get(log.id).cost) == (120, 0.3)
    log.add(
        "turn_failed", failure={"code": "interrupted"}, settlement={"status": "failed"} | usage(0)
    )
    assert [(t.status, t.tokens) for t in reader.turns(log.id)] == [
        ("completed", 100),
        ("failed", 20),
    ]


def test_the_earliest_claim_of_a_reference_wins(home, reader):
    origin = {"protocol": "ag-ui", "externalSessionId": "t1"}
    late, early = (Log(home, at=f"2026-01-0{day}T00:00", origin=origin) for day in (2, 1))
    late.add("turn_started", turnId=new_id(), origin={"protocol": "a2a", "externalTurnId": "x"})
    assert reader.find(ExternalRef("ag-ui", "t1", "thread")).id == early.id
    rows = reader.sql("select session_id, kind from external_refs order by kind")
    assert [tuple(row.values()) for row in rows] == [(early.id, "thread"), (late.id, "turn")]
