"""Listing sessions: filters and pages."""

import json
from datetime import date, timedelta

from tests.logs import Log
from tests.support import chat, run


def test_paging_over_equal_and_backward_times_neither_skips_nor_repeats(home, reader):
    logs = [Log(home) for _ in range(25)]
    logs[3].at = "2025-01-01T00:00"
    logs[3].turn("the clock stepped back")
    seen, after = [], None
    while page := reader.sessions(4, after=after):
        seen += [session.id for session in page]
        after = page[-1].cursor
    assert seen == [*sorted({log.id for log in logs} - {logs[3].id}, reverse=True), logs[3].id]


def test_filters(home, reader, tmp_path):
    old = Log(home, "a", at="2020-01-01T00:00").turn("word", model="x")
    hidden = Log(home, "b").turn("word").add("session_updated", archived=True)
    child = Log(home, parent=old).turn("word")
    stuck = Log(home, "b", at="2026-02-01T00:00")
    stuck.start("word")

    def listed(**filters):
        return {s.id for s in reader.sessions(**filters)}

    assert listed() == {old.id, stuck.id}
    assert listed(children=True, archived=True) == {old.id, stuck.id, child.id, hidden.id}
    assert listed(project="b") == listed(project="/b") == listed(status="interrupted") == {stuck.id}
    assert listed(model="x") == listed(until=date(2021, 1, 1)) == listed(status="idle") == {old.id}
    assert listed(since="2026-01-15") == {stuck.id}
    assert listed(status="active") == listed(since=timedelta(0)) == listed(project="/none") == set()
    assert len(reader.search("word")) == 4 and len(reader.search("word", status="interrupted")) == 1
    here = chat(reader, cwd=tmp_path)
    assert [
        s["id"]
        for s in json.loads(run(home, "ls", "--project", ".", "--since", "7d", "--json").stdout)
    ] == [here]
    assert "not a time" in run(home, "ls", "--since", "01/02/2024", code=2).stderr
