"""Repairing a damaged log."""

import pytest

from namzu_store import DamagedDataError
from tests.logs import Log
from tests.support import contents, kinds, run

BREAKS = {
    "changed": (lambda line: line.replace(b"second", b"sec0nd"), 8, ["sec0nd"]),
    "missing": (lambda line: b"", 7, []),
    "repeated": (lambda line: line + line, 8, ["second"]),
    "half-written": (lambda line: line[:90], 7, []),
    "nul-filled": (lambda line: bytes(len(line) - 1) + b"\n", 7, []),
    "nul-filled-with-newline": (lambda line: bytes(len(line)), 7, []),
}


@pytest.mark.parametrize(("change", "seq", "kept"), BREAKS.values(), ids=BREAKS)
def test_a_break_in_the_middle_is_reported_shown_past_and_repaired(home, reader, change, seq, kept):
    log = Log(home).turn("first").turn("second").turn("third")
    other = Log(home).turn("unharmed")
    lines = log.lines()
    lines[6] = change(lines[6])
    log.path.write_bytes(damaged := b"".join(lines))

    assert kinds(reader) == [("broken_chain", seq)]
    assert (reader.get(log.id).records, reader.get(log.id).damaged) == (seq - 1, True)
    assert not reader.get(other.id).damaged
    for refused in (reader.messages, reader.resume):
        with pytest.raises(DamagedDataError, match=rf"{log.id}\.jsonl, line {seq}"):
            refused(log.id)
    assert contents(reader.messages(log.id, intact=True))[:2] == ["first", "ok"]
    shown = run(home, "show", log.id).stdout
    assert f"damaged at line {seq}" in shown and "third" in shown
    assert f"{log.id}.jsonl:{seq}" in run(home, "verify", code=1).stdout

    assert reader.repair(log.id, dry_run=True).original is None
    assert log.path.read_bytes() == damaged
    with open(reader.repair(log.id).original, "rb") as original:
        assert original.read() == damaged
    assert contents(reader.messages(log.id)) == ["first", "ok", *kept, "ok", "third", "ok"]
    assert reader.verify() == []


def test_repair_keeps_a_compaction_pointing_at_the_same_messages(home, reader):
    log = Log(home).turn("old").turn("new")
    log.add("compaction", replacesSeqRange=[1, 6], summary=[], keptMessageIds=[])
    log.path.write_bytes(b"".join(line for n, line in enumerate(log.lines()) if n not in (2, 3)))
    reader.repair(log.id)
    assert contents(reader.messages(log.id)) == ["new", "ok"]


def test_a_last_record_that_lost_only_its_newline_is_never_destroyed(home, reader):
    first, second = (Log(home).turn("a") for _ in range(2))
    whole = first.path.read_bytes()
    for log in (first, second):
        log.path.write_bytes(log.path.read_bytes()[:-1])
    reader.repair(first.id)
    assert first.path.read_bytes() == whole
    last = second.lines()[-1]
    reader.resume(second.id).close()
    assert [file.read_bytes() for file in second.path.with_suffix("").glob("store/torn-*")] == [
        last
    ]


@pytest.mark.parametrize(
    ("mangle", "kind"),
    [
        (lambda data: data.replace(b"\n", b"\r\n"), "crlf"),
        (lambda data: b"\xef\xbb\xbf" + data, "bom"),
        (lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), "bom"),
    ],
)
def test_crlf_and_a_bom_are_named_and_repair_gives_back_the_bytes(home, reader, mangle, kind):
    log = Log(home).turn("line\r\nbreak")
    original = log.path.read_bytes()
    log.path.write_bytes(mangle(original))
    (problem,) = reader.sync().problems
    assert problem.kind == kind and kind.upper() in problem.detail
    reader.repair(log.id)
    assert log.path.read_bytes() == original


def test_checkpoints_after_the_damage_can_be_restored(store):
    with store.create_session() as session, session.turn("one") as turn:
        turn.add_message("lost")
        turn.checkpoint("state")
    log = store.files(session.id).log
    log.write_text("".join(line for line in log.read_text().splitlines(True) if "lost" not in line))
    store.repair(session.id)
    assert [point.state for point in store.replay.checkpoints(session.id)] == ["state"]
