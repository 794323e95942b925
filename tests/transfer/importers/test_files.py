"""Reading a JSONL file: from a position, while it grows, and with records that share a line."""

import json

import pytest

from namzu_store.transfer.importers import files

A = {"id": 1, "parts": [{"kind": "é {"}, {"kind": "b"}], "inner": {"deep": {"n": 1}}}
B = {"id": 2, "text": 'a {"quoted": 1} object'}


def data(*records):
    return b"".join(json.dumps(r, ensure_ascii=False).encode() + b"\n" for r in records)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "file.jsonl"


def read(file, since=files.START):
    problems = []
    return list(files.records(str(file), dict, problems, since)), [p.seq for p in problems]


def test_a_file_read_on_at_every_length_gives_each_record_once(file):
    whole = data(A) + b"\n" + data(B).rstrip() + data(A, B)
    since, seen = files.START, []
    for length in range(len(whole) + 1):
        file.write_bytes(whole[:length])
        assert files.only_grew(str(file), since)
        for record in read(file, since)[0]:
            seen.append((record.line, record.value))
            since = files.position(str(file), record.end)
    assert seen == [(1, A), (3, B), (3, A), (4, B)]


@pytest.mark.parametrize(
    "odd", [b"", b"\n", b"{broken\n", b"\xff\n", data(B).rstrip(), data(B) * 9]
)
@pytest.mark.parametrize("run_bytes", [1, 100, 1000])
def test_runs_have_the_same_records_up_to_any_offset(file, monkeypatch, odd, run_bytes):
    monkeypatch.setattr(files, "_BYTES_A_RUN", run_bytes)
    file.write_bytes(data(B, A, B) + odd + data(A, B).rstrip())
    expected, bad_lines = read(file)
    for since in (files.START, files.position(str(file), expected[0].end)):
        for until in range(0, file.stat().st_size + 20, 7):
            problems = []
            runs = files.runs(str(file), dict, problems, since, until)
            wanted = [record for record in expected if since.offset <= record.start[0] < until]
            assert [record for run in runs for record in run] == wanted
        assert [problem.seq for problem in problems] == bad_lines


def test_reading_from_the_start_of_a_record_gives_it_again(file):
    file.write_bytes(data(A) + data(B).rstrip() + data(A, B))
    records, problems = read(file)
    assert len(records) == 4 and not problems
    for number, record in enumerate(records):
        again = read(file, files.position(str(file), record.start))[0]
        assert [(r.line, r.value) for r in again] == [(r.line, r.value) for r in records[number:]]


@pytest.mark.parametrize(
    "change",
    [lambda old: old[:-9], lambda old: b"", lambda old: data(B) + old,
     lambda old: old.replace(b"1", b"7", 1), lambda old: old[:9000] + old[9100:] + data(B) * 9],
    ids=["cut", "emptied", "put-in", "first-line", "taken-out"],
)  # fmt: skip
def test_a_file_that_was_rewritten_did_not_only_grow(file, change):
    file.write_bytes(data(*({"id": n} for n in range(2000))))
    since = files.position(str(file), read(file)[0][-1].end)
    file.write_bytes(change(file.read_bytes()))
    assert not files.only_grew(str(file), since)


def test_a_record_that_was_cut_anywhere_costs_only_itself(file):
    for length in range(7, len(data(A)) - 1):
        file.write_bytes(data(A)[:length] + data(B, A))
        records, problems = read(file)
        assert ([r.value for r in records], problems) == ([B, A], [1]), length


def test_the_objects_inside_a_broken_record_are_no_records(file):
    for length in range(1, len(data(A)) - 1):
        file.write_bytes(data(A)[:length] + b"\n")
        assert read(file) == ([], [1]), length
