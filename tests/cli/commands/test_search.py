"""The table of `search`."""

import json
import re

from tests.logs import Log
from tests.support import chat, run


def places(done):
    return re.findall(r"^  (\w{8})#(\d+) ", done.stdout, re.M)


def pages(home, *arguments):
    found, more = [], []
    while True:
        done = run(home, "search", *arguments, *more)
        found += places(done)
        if not (more := re.findall(r"--after \S+", done.stderr)):
            return found
        more = more[0].split()


def test_hits_that_fit_are_all_shown_under_their_sessions(home):
    one = Log(home).turn("kiwi kiwi kiwi", "kiwi").turn("kiwi", "kiwi")
    two = Log(home).turn("kiwi kiwi")
    done = run(home, "search", "kiwi")
    assert [id for id, _ in places(done)] == [one.id[-8:]] * 4 + [two.id[-8:]]
    assert "--after" not in done.stderr and "--session" not in done.stderr


def test_one_session_cannot_fill_the_table_and_the_notes_lead_to_the_rest(home):
    loud, others = Log(home), [Log(home).turn("a kiwi, once") for _ in range(3)]
    for _ in range(6):
        loud.turn("kiwi kiwi")
    assert "--session ID" in run(home, "search", "kiwi", "-n", 4).stderr
    shown = [id for id, _ in pages(home, "kiwi", "-n", 4)]
    assert sorted(shown) == sorted(log.id[-8:] for log in [loud] * 3 + others)
    assert len(set(pages(home, "kiwi", "-n", 4, "--session", loud.id[-8:]))) == 6
    listed = json.loads(run(home, "search", "kiwi", "-n", 4, "--json").stdout)
    rest = json.loads(run(home, "search", "kiwi", "--json", "--after", listed[-1]["cursor"]).stdout)
    assert [hit["session_id"] for hit in listed + rest[:2]] == [loud.id] * 6 and len(rest) == 5


def test_it_says_that_cold_sessions_were_not_searched(store, home, tmp_path):
    store.archive.put(chat(store), tmp_path / "cold")
    for form in ([], ["--json"]):
        assert "1 session in cold storage" in run(home, "search", "hi", *form).stderr
