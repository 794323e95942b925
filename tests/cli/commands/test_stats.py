"""The table of `stats`."""

import os

from tests.logs import Log
from tests.support import run


def table(home, *arguments, **environment):
    lines = run(home, *arguments, env=os.environ | environment).stdout.splitlines()
    return [[cell.strip() for cell in line.split("  ") if cell] for line in lines]


def test_the_kinds_of_token_add_up_and_so_do_the_rows(store, home):
    for cwd in ("/a/shop", "/a/blog"):
        with store.create_session(cwd) as session, session.turn("a", model="m") as turn:
            cache = {"cached_tokens": 600, "cache_write_tokens": 100}
            turn.add_usage(prompt_tokens=1000, completion_tokens=50, cost=1, **cache)
    heading, first, _, total = table(home, "stats", "--by", "project")
    assert heading[2:8] == ["INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "TOKENS", "COST"]
    assert first[0] == "blog"
    assert total == ["Total", "2", "600", "100", "1,200", "200", "2,100", "$2.00", "0", "0"]


def test_the_zone_is_in_the_heading_and_holds_for_filters_and_times(home):
    Log(home, at="2026-09-11T02:00").turn("late")
    west = "America/Los_Angeles"
    assert [row[0] for row in table(home, "stats")[:2]] == ["DAY (UTC)", "2026-09-11"]
    for arguments, environment in (
        (["--tz", west, "stats"], {}),
        (["stats", "--until", "2026-09-11", "--tz", "local"], {"TZ": west}),
        (["stats"], {"NAMZU_TZ": west}),
    ):
        rows = table(home, *arguments, **environment)
        assert [row[0] for row in rows[:2]] == [f"DAY ({west})", "2026-09-10"]
    assert table(home, "--tz", "Asia/Kolkata", "ls")[1][1] == "2026-09-11 07:30"
    assert "not a time zone" in run(home, "--tz", "Mars", "stats", code=2).stderr
