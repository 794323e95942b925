"""Reading a log that is torn, empty or past a limit."""

import pytest

from namzu_store.log.reader import LogFile
from tests.logs import Log, new_id
from tests.support import contents, kinds


def test_a_last_line_torn_anywhere_is_read_once_it_arrives(home, reader):
    log = Log(home).turn("one")
    log.start("two")
    line = log.line("message", messageId=new_id(), content={"role": "assistant", "content": "数据"})
    for byte in line[:-1]:
        log.write(bytes([byte]))
        assert reader.get(log.id).records == 7
    assert kinds(reader) == []
    log.write(b"\n")
    assert contents(reader.messages(log.id))[-1] == "数据"
    assert reader.get(log.id).records == 8


@pytest.mark.parametrize("size", [1, 4096, 9 << 20])
def test_nul_bytes_at_the_end_are_a_torn_tail(home, reader, size):
    log = Log(home).turn("one").write(bytes(size))
    assert kinds(reader) == []
    assert [problem.kind for problem in reader.verify()] == ["torn_tail"]
    with reader.resume(log.id):
        pass
    assert list(reader.records(log.id))[-1].data["truncatedBytes"] == size
    assert reader.verify() == []


def test_an_empty_log_and_one_with_no_start_are_problems(home, reader):
    empty, headless = Log(home), Log(home).turn("kept")
    empty.path.write_bytes(b"")
    headless.path.write_bytes(b"".join(headless.lines()[1:]))
    assert sorted(kinds(reader)) == [("empty_log", 1), ("no_session_started", 1)]
    assert reader.sessions() == []
    reader.repair(headless.id[:8])
    assert contents(reader.messages(headless.id)) == ["kept", "ok"]


def test_a_line_that_is_too_long_or_too_deep_is_a_problem(home, reader):
    long, endless, deep = Log(home), Log(home), Log(home)
    long.say("x" * (4 << 20))
    endless.write(b"x" * (6 << 20))
    line = deep.line("message", content="@").replace(b'"@"', b"[" * 5000 + b"]" * 5000)
    deep.write(line)
    assert sorted(kinds(reader)) == [("line_too_long", 2), ("line_too_long", 2), ("too_deep", 2)]
    assert len(reader.sessions()) == 3


def test_brackets_in_text_are_not_nesting(home, reader):
    log = Log(home).turn('\\"' + "[{" * 9000)
    assert kinds(reader) == [] and len(reader.messages(log.id)) == 2


def test_every_line_is_found_by_its_number_however_uneven_they_are(home):
    log = Log(home)
    for number in range(120):
        log.say("x" * (300_000 if number in (3, 4, 110) else number**2))
    with LogFile(str(log.path)) as file:
        heads = [head for _, head in file.backwards()]
        assert [file.seek(head.seq, heads[0]) for head in heads] == heads
