"""What can be wrong in a home."""

import json
import os
import shutil
import time

import pytest

import namzu_store
from namzu_store import DamagedDataError, NewerFormatError
from tests.logs import Log, new_id, usage
from tests.support import answers, contents, make_sdk_index, rebuilt_answers, run


def kinds(store):
    return [(problem.kind, problem.seq) for problem in store.sync().problems]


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


def test_an_empty_log_and_one_with_no_start_are_problems(home, reader):
    empty, headless = Log(home), Log(home).turn("kept")
    empty.path.write_bytes(b"")
    headless.path.write_bytes(b"".join(headless.lines()[1:]))
    assert sorted(kinds(reader)) == [("empty_log", 1), ("no_session_started", 1)]
    assert reader.sessions() == []
    reader.repair(headless.id[:8])
    assert contents(reader.messages(headless.id)) == ["kept", "ok"]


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


def test_unknown_types_and_fields_and_odd_payloads_are_passed_over(home, reader):
    log = Log(home, surprise={"a": 1}).add("from_the_future", content=5).turn("hi")
    log.add("session_updated", title=17, archived=False).add("token_usage_updated", usage="lots")
    log.add("tool_completed", toolUseId="x", toolName="t", durationMs=10**400, result=None)
    assert kinds(reader) == []
    assert (reader.get(log.id).records, reader.get(log.id).title) == (9, "hi")


@pytest.mark.parametrize("newer", ["line", "fact"])
def test_newer_data_says_to_upgrade_and_is_never_appended_to(home, reader, newer):
    log = Log(home).turn("hi")
    if newer == "line":
        log.add("message", v=2)
    else:
        log.add("audit", action="namzu_store.session", reason='{"schemaVersion": 2, "tags": ["x"]}')
    before = log.turn("later").path.read_bytes()
    (problem,) = reader.sync().problems
    assert problem.kind == "newer_format" and "upgrade" in problem.detail
    assert reader.get(log.id).tags == ()
    for refused in (reader.resume, reader.messages, reader.repair):
        with pytest.raises(NewerFormatError) as error:
            refused(log.id)
        assert (error.value.found, error.value.supported) == (2, 1)
    assert log.path.read_bytes() == before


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


def test_of_two_copies_of_a_session_the_longer_is_shown(home, reader):
    log = Log(home, "b").turn("one")
    shutil.copytree(home / "projects/b", home / "projects/a")
    reader.sync()
    assert [session.project for session in reader.sessions()] == ["a"]
    log.turn("two")
    (problem,) = reader.sync().problems
    assert (problem.kind, problem.log_path[:10]) == ("duplicate", "projects/a")
    assert f"projects/b/{log.id}" in problem.detail
    assert len(reader.search("one")) == 1 and reader.get(log.id).turns == 2
    assert len(reader.messages(log.id)) == 4
    assert answers(reader, ["one"]) == rebuilt_answers(home, ["one"])


def test_a_log_replaced_by_one_of_the_same_size_and_mtime_is_read_again(home, reader):
    log = Log(home).turn("apple")
    reader.sync()
    before = log.path.stat()
    Log(home, id=log.id).turn("melon")
    os.utime(log.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert log.path.stat().st_size == before.st_size
    reader.sync()
    assert (len(reader.search("apple")), len(reader.search("melon"))) == (0, 1)


def test_orphans_and_missing_children_are_listed_and_counted(home, reader):
    parent = Log(home)
    child = Log(home, parent=parent).turn("child")
    parent.start("go")
    lost = new_id()
    parent.add("child_session_spawned", childSessionId=lost).add(
        "child_session_spawned", childSessionId=new_id()
    )
    for ended in (lost, child.id):
        parent.add("child_session_ended", childSessionId=ended, status="completed", **usage(500))
    parent.end()
    assert reader.tree(parent.id)[0].total_tokens == 10 + 10 + 500
    parent.path.unlink()
    reader.sync()
    assert [(s.id, s.parent_id, s.depth) for s in reader.sessions()] == [(child.id, parent.id, 1)]
    assert [s.id for s in reader.ancestry(child.id)] == [child.id]


def test_logs_that_name_each_other_as_parent_end_no_query_in_a_loop(home, reader):
    first, second, own = sorted(new_id() for _ in range(3))
    for id, parent in ((second, first), (first, second), (own, own)):
        Log(home, id=id, parent=parent)
    assert {s.id for s in reader.sessions()} == {first, own}
    assert [s.id for s in reader.ancestry(second)] == [first, second]
    assert [node.session.id for node in reader.tree(first)] == [first, second]
    assert kinds(reader) == [("cycle", None)] * 2
    assert sorted(reader.delete(first, subtree=True)) == [first, second]


def test_deep_and_wide_trees(home, reader):
    nested = top = Log(home)
    for _ in range(64):
        nested = Log(home, parent=nested)
    linked = top.id
    for _ in range(1200):
        linked = Log(home, parent=linked).id
    for _ in range(10_000):
        Log(home, parent=top)
    assert (reader.get(nested.id).depth, len(reader.ancestry(linked))) == (64, 1201)
    assert len(reader.children(top.id)) == 10_002
    assert len(run(home, "tree", top.id).stdout.splitlines()) == 1 + 1 + 64 + 1200 + 10_000


@pytest.mark.parametrize("fault", ["missing", "altered", "escaping", "linked", "fifo"])
def test_a_bad_spill_costs_only_its_message(home, reader, fault):
    log = Log(home)
    log.start("before")
    spill, file = log.spill({"role": "assistant", "content": "buried"})
    outside = shutil.copy(file, home / "outside.txt")
    log.say(
        "preview", spill=spill | ({"path": "../../../outside.txt"} if fault == "escaping" else {})
    )
    log.say("after")
    assert len(reader.search("buried")) == (fault != "escaping")
    file.unlink()
    if fault == "altered":
        file.write_bytes(outside.read_bytes().replace(b"buried", b"burned"))
    elif fault == "linked":
        file.symlink_to(outside)
    elif fault == "fifo":
        os.mkfifo(file)
    assert kinds(reader) == [("bad_spill", 4)]
    assert reader.search("buried") == [] and len(reader.search("after")) == 1
    with pytest.raises(DamagedDataError, match="line 4"):
        reader.messages(log.id)
    before, lost, after = contents(reader.messages(log.id, intact=True))
    assert (before, after) == ("before", "after") and "lost" in lost
    assert [entry.kind for entry in reader.transcript(log.id)] == ["prompt", "damage", "answer"]


def test_what_is_not_a_log_is_ignored_and_a_linked_project_is_followed(home, reader, tmp_path):
    log = Log(home).turn("real")
    for name in (".DS_Store", f"{log.id}.jsonl~", f".{log.id}.jsonl.swp", "notes.jsonl"):
        (log.folder / name).write_text("junk")
    (home / "projects/.DS_Store").write_text("junk")
    os.mkfifo(log.folder / f"{new_id()}.jsonl")
    (loop := log.folder / f"{new_id()}.jsonl").symlink_to(loop)
    (home / "projects/loop").symlink_to(home / "projects/loop")
    log.path.with_suffix("").mkdir()
    (log.path.with_suffix("") / "subagents").symlink_to(log.folder)
    (checkout := log.folder / "worktrees/x/subagents").mkdir(parents=True)
    (checkout / f"{new_id()}.jsonl").write_text("junk\n")
    linked = Log(tmp_path / "elsewhere", "q")
    (home / "projects/q").symlink_to(linked.folder)
    assert kinds(reader) == []
    assert {session.id for session in reader.sessions()} == {log.id, linked.id}


def as_nobody(home, code):
    """Root can read and write anything, so the program gives that up once it has loaded."""
    from tests.support import output, python

    load = "import encodings.utf_8_sig\n"
    load += "import namzu_store.index.build.sync, namzu_store.index.query.sql, namzu_store.index.tables as d\n"
    load += "text = d.schema(); d.schema = lambda: text\n"
    load += "os.getuid() or os.setuid(65534)\nstore = namzu_store.open(sys.argv[1])\n"
    return output(python(load + code, home))


@pytest.fixture
def open_home(monkeypatch):
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        monkeypatch.setenv("XDG_CACHE_HOME", f"{folder}/cache")
        yield f"{folder}/home"


def test_unreadable_files_are_problems_and_a_read_only_home_is_indexed(open_home):
    good, bad, undescribed = Log(open_home), Log(open_home), Log(open_home, "q")
    (undescribed.folder / "project.json").unlink()
    bad.path.chmod(0)
    os.chmod(open_home, 0o555)
    code = "print(sorted(p.kind for p in store.sync().problems), sorted(s.id for s in store.sessions()))"
    assert (
        as_nobody(open_home, code)
        == f"{['no_project_file', 'unreadable']} {sorted([good.id, undescribed.id])}"
    )
    assert os.listdir(open_home) == ["projects"]
    os.chmod(open_home, 0o755)


def test_a_missing_home_and_the_older_layout_say_what_to_run(home, tmp_path):
    assert "namzu-index demo" in run(tmp_path / "nothing", "ls", code=1).stderr
    assert not (tmp_path / "nothing").exists()
    (home / "projects/prj_abc/sessions").mkdir(parents=True)
    for command in ("rebuild", "ls"):
        assert "namzu-index import legacy" in run(home, command).stderr


def test_huge_and_image_only_prompts_give_short_titles_without_base64(home, reader):
    data = "QUJD" * 5000
    huge = Log(home).turn("word " * 200_000)
    image = Log(home).turn([{"type": "image", "source": {"type": "base64", "data": data}}])
    inline = Log(home).turn(f"look data:image/png;base64,{data} here")
    titles = [reader.get(log.id).title for log in (huge, image, inline)]
    assert len(titles[0]) <= 80 and titles[1:] == ["[image]", "look data:image/png here"]
    assert reader.search("QUJD*") == reader.search("QUJD", exact=True) == []


def test_paging_over_equal_and_backward_times_neither_skips_nor_repeats(home, reader):
    logs = [Log(home) for _ in range(25)]
    logs[3].at = "2025-01-01T00:00"
    logs[3].turn("the clock stepped back")
    seen, after = [], None
    while page := reader.sessions(4, after=after):
        seen += [session.id for session in page]
        after = page[-1].cursor
    assert seen == [*sorted({log.id for log in logs} - {logs[3].id}, reverse=True), logs[3].id]


def test_ids_in_upper_case_are_the_same_ids(home, reader):
    parent = Log(home, id=new_id().upper()).turn("hi")
    child = Log(home, parent=parent)
    assert [s.id for s in reader.ancestry(child.id)] == [parent.id.lower(), child.id]
    with reader.resume(parent.id) as session:
        session.add_message("more")
    assert kinds(reader) == [] and reader.get(parent.id).messages == 3


def test_the_sdks_index_is_left_untouched_also_when_it_replaces_ours(home, reader):
    log = Log(home).turn("hi")
    assert reader.sync().sessions == 1 and reader.index_path.endswith("/index.sqlite")
    make_sdk_index(home / "theirs")
    theirs = (home / "theirs").read_bytes()
    (home / "theirs").rename(home / "index.sqlite")
    stamp = (home / "index.sqlite").stat().st_mtime_ns
    time.sleep(0.01)
    assert [s.id for s in reader.sessions()] == [log.id]
    run(home, "rebuild")
    assert reader.index_path.endswith("/index.store.sqlite")
    assert not (home / "index.sqlite-wal").exists()
    assert ((home / "index.sqlite").read_bytes(), (home / "index.sqlite").stat().st_mtime_ns) == (
        theirs,
        stamp,
    )


def test_an_index_option_that_names_another_file_destroys_nothing(home, tmp_path):
    make_sdk_index(tmp_path / "mine.sqlite")
    (tmp_path / "notes.txt").write_text("precious")
    for name in ("mine.sqlite", "notes.txt"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(namzu_store.StorageError, match=name):
            namzu_store.open(home, tmp_path / name).rebuild()
        assert (tmp_path / name).read_bytes() == before
