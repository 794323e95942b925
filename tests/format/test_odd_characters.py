"""Characters that could break a line, an encoding or a terminal."""

import json

from tests.logs import Log
from tests.support import contents, kinds, run


def test_half_a_surrogate_pair_is_read_indexed_shown_and_exported(home, reader):
    log = Log(home)
    log.start("cut \ud83d here")
    log.tool("t\ud83d", {"k\ud83d": "\ud83d"}, "result \ud83d", call="c\ud83d")
    log.end().add("session_updated", title="title \udc00").add("iteration_started", note="\ud83d")
    assert kinds(reader) == []
    assert reader.messages(log.id)[0]["content"] == "cut \ud83d here"
    assert reader.search("here")[0].snippet == "cut \ufffd here"
    assert "here" in run(home, "show", log.id).stdout
    assert (
        json.loads(run(home, "show", log.id, "--json").stdout)["entries"][0]["text"]
        == "cut \ud83d here"
    )
    for format in ("markdown", "html", "json"):
        assert "here" in run(home, "export", log.id, "--format", format).stdout
    run(home, "export", "--format", "parquet", "-o", "out")


def test_separators_and_escapes_stay_in_their_line_and_cannot_drive_a_terminal(home, reader):
    nasty = "a\u2028b\x85c\0d\x1b[2Je\x9b1mf\rg\u202eh needle"
    log = Log(home).turn(nasty, nasty).add("session_updated", title=nasty)
    assert contents(reader.messages(log.id)) == [nasty, nasty]
    commands = [["show", log.id], ["ls"], ["search", "needle"], ["tree", log.id], ["drill", log.id]]
    for command in [*commands, ["ls", "--json"], ["sql", "select title from sessions"]]:
        printed = run(home, *command).stdout
        assert "needle" in printed and not set(printed) & set("\x1b\x9b\0\r\u2028\u202e\x85")
