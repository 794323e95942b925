"""`show ID#SEQ` and `search --context`."""

import json
import re
import subprocess

import pytest

from namzu_store import ExternalRef
from tests.logs import Log
from tests.support import CLI, run


@pytest.fixture
def log(home):
    log = Log(home)
    log.start("go")
    log.ids = [log.say(f"message{seq}") for seq in range(4, 41)]
    return log


def numbers(printed):
    return [int(seq) for seq in re.findall(r"message(\d+)", printed)]


def test_a_line_is_marked_and_the_hints_lead_on(home, log):
    printed = run(home, "show", f"{log.id[-8:]}#20").stdout
    assert numbers(printed) == list(range(15, 26))
    assert re.findall(r">> assistant #(\d+)", printed) == ["20"]
    earlier, later = re.findall(r": namzu-index (show .*)", printed)
    start, end = (run(home, *hint.split()).stdout for hint in (earlier, later))
    assert numbers(start)[0] == 4 and "earlier:" not in start
    assert numbers(end)[-1] == 40 and "later:" not in end


def test_a_replacement_opens_at_its_message(home, log):
    log.replace(log.ids[2], "instead")
    found = json.loads(run(home, "show", f"{log.id}#41", "--context", 1, "--json").stdout)
    assert [entry["text"] for entry in found["entries"]] == ["message5", "instead", "message7"]
    assert (found["seq"], found["has_earlier"], found["has_later"]) == (6, True, True)


def test_following_goes_on_from_the_line(home, log):
    command = [*CLI, "--home", home, "show", f"{log.id}#39", "-C", "1", "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            seen = [json.loads(process.stdout.readline())["seq"] for _ in range(3)]
            log.say("new")
            assert seen == [38, 39, 40] and json.loads(process.stdout.readline())["text"] == "new"
        finally:
            process.terminate()


def test_an_original_id_may_end_as_a_line_does(home, store):
    with store.create_session(ref=ExternalRef("codex", "run#2")) as session:
        session.add_message("hello")
    seq = next(store.transcript(session.id)).seq
    assert "\nuser #" in run(home, "show", "run#2").stdout
    assert ">> user #" in run(home, "show", f"run#2#{seq}").stdout


def test_mistakes_are_named(home, log):
    assert "lines 1 to 40" in run(home, "show", f"{log.id}#99", code=1).stderr
    assert "ID#SEQ" in run(home, "show", log.id, "--context", 2, code=2).stderr
    assert ">> #2 has nothing to show" in run(home, "show", f"{log.id}#2").stdout


def test_tools_have_their_line_and_readable_arguments(home, log):
    log.tool("sh", {"command": 'echo "a"\nls\x1b[2J'}, "a")
    expected = '→ sh #41\n  command:\n    echo "a"\n    ls\\x1b[2J\n← sh #43\n  a\n'
    assert run(home, "show", log.id).stdout.endswith(expected)


def test_search_shows_what_is_around_each_hit(home, log):
    printed = run(home, "search", "message20", "--context", 2).stdout
    assert numbers(printed)[1:] == [18, 19, 20, 21, 22] and ">> #20 assistant" in printed
    (plain,) = json.loads(run(home, "search", "message20", "--json").stdout)
    (hit,) = json.loads(run(home, "search", "message20", "-C", 1, "--json").stdout)
    context = hit.pop("context")
    assert hit == plain
    assert [context[part][0]["seq"] for part in ("before", "entries", "after")] == [19, 20, 21]


def test_a_hit_in_cold_storage_has_no_context(home, store, tmp_path):
    with store.create_session(title="frozen") as session:
        session.add_message("hello")
    store.archive.put(session.id, tmp_path / "cold")
    (hit,) = json.loads(run(home, "search", "frozen", "-C", 1, "--json").stdout)
    assert hit["context"] is None
    assert "cold storage" in run(home, "show", f"{session.id}#{hit['seq']}").stdout
