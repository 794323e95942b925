"""Keeping the index: sync, rebuild, watch, and an index that is harmed."""

import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import apsw
import pytest

import namzu_store
from namzu_store.index.build import derive
from namzu_store.log import reader as log_reader
from tests import logs as logs_module
from tests.logs import Log, new_id
from tests.support import (
    CLI,
    answers,
    eventually,
    files_of,
    output,
    plain_sqlite,
    python,
    rebuilt_answers,
    run,
)

WORDS = ["alpha", "beta", "gamma", "数据"]


def grow(rng, log, said):
    word, call = rng.choice(WORDS), f"c{rng.randrange(3)}"
    steps = [
        lambda: said.append(log.start(word)),
        lambda: said.append(log.say(word)),
        lambda: log.say(word, id=rng.choice(said)),
        lambda: log.replace(rng.choice(said), word),
        lambda: log.add("tool_executing", toolUseId=call, toolName="t", input={"q": word}),
        lambda: log.add(
            "tool_completed", toolUseId=call, toolName="t", result=word, isError=rng.random() < 0.5
        ),
        lambda: said.append(log.say(word, "tool", toolCallId=call)),
        lambda: log.add(
            "session_updated", title=word, titleSource=rng.choice(["named", "derived"])
        ),
        lambda: log.say("preview", spill=log.spill({"role": "assistant", "content": word})[0]),
        lambda: log.end(result=word),
    ]
    for _ in range(rng.randrange(1, 5)):
        rng.choice(steps)()


def disturb(rng, home, logs):
    log, said = rng.choice(logs) if logs else (None, [])
    action = rng.choice(
        ["new"] * 2
        + ["grow"] * 8
        + ["tear", "truncate", "rewrite", "move", "copy", "delete", "rename", "spill"]
    )
    if action == "new" or not log.path.exists():
        known = [entry[0] for entry in logs]
        parent = rng.choice(
            [None, new_id(), *(k.id for k in known), *(k for k in known if k.path.exists())]
        )
        reborn = rng.choice([None, None, *(k.id for k in known[:2])])
        logs.append((Log(home, rng.choice("abc"), id=reborn, parent=parent), [new_id()]))
    elif action == "grow":
        grow(rng, log, said)
    elif action == "tear":
        log.write(b'{"v":1,"ty')
    elif action == "truncate":
        os.truncate(log.path, rng.randrange(log.path.stat().st_size + 1))
    elif action == "rewrite":
        log.path.write_bytes(log.path.read_bytes().replace(b"alpha", b"gamma", 1))
    elif action in ("move", "copy"):
        target = Log(home, rng.choice("abc")).folder / log.path.name
        if target != log.path:
            (shutil.move if action == "move" else shutil.copy)(log.path, target)
            log.path = target
    elif action == "delete":
        log.path.unlink()
    elif action == "spill":
        shutil.rmtree(log.path.with_suffix("") / "tool-results", ignore_errors=True)
    else:
        rng.choice(sorted((home / "projects").iterdir())).rename(
            home / "projects" / f"r{rng.randrange(10**9)}"
        )


@pytest.mark.parametrize("seed", range(12))
def test_after_any_change_a_sync_equals_a_rebuild(home, reader, seed, monkeypatch):
    if seed % 3 == 0:  # so that logs are read in many parts, as long ones are
        monkeypatch.setattr(log_reader, "_CHUNK", 700)
        monkeypatch.setattr(derive, "_BYTES_A_MESSAGE", 1500)
    rng = random.Random(seed)
    logs_module.reseed(seed)
    logs = [(Log(home), [new_id()])]
    for _ in range(40):
        disturb(rng, home, logs)
        reader.sync()
        assert answers(reader, WORDS) == rebuilt_answers(home, WORDS)
    assert "index_mismatch" not in {problem.kind for problem in reader.verify()}


def test_sync_reads_only_what_changed_and_writes_no_log(home, reader):
    logs = [Log(home).turn("one") for _ in range(3)]
    before = files_of(home)
    assert reader.sync().files_read == 4
    assert (reader.sync().files_read, files_of(home)) == (0, before)
    size = logs[0].size
    report = logs[0].turn("two") and reader.sync()
    assert (report.files_read, report.bytes_read) == (1, logs[0].size - size)


def test_an_edit_hidden_behind_an_append_is_found(home, reader):
    log = Log(home).turn("apple")
    reader.sync()
    log.path.write_bytes(log.path.read_bytes().replace(b"apple", b"melon"))
    log.turn("more")
    assert [(problem.kind, problem.seq) for problem in reader.sync().problems] == [
        ("broken_chain", 4)
    ]


def test_lists_wait_for_a_sync_but_a_question_about_a_session_does_not(home, reader):
    parent = Log(home)
    assert len(reader.sessions()) == 1
    other, child = Log(home), Log(home, parent=parent)
    parent.start("go")
    parent.add("child_session_spawned", childSessionId=child.id)
    assert len(reader.sessions()) == 1
    assert [s.id for s in reader.children(parent.id)] == [child.id]
    assert reader.get(other.id).id == other.id
    other.path.unlink()
    assert reader.get(other.id) is None


@pytest.fixture
def large_home(home):
    """Large enough for worker processes."""
    for number in range(24):
        Log(home).turn(f"needle{number}", "hay " * 200_000)
    return home


def test_a_script_with_no_main_guard_can_rebuild_on_all_cores(large_home, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import namzu_store, sys\nprint('once')\nstore = namzu_store.open(sys.argv[1])\n"
        "print(store.rebuild().sessions, len(store.search('needle7')))"
    )
    assert (
        subprocess.check_output([sys.executable, script, large_home], text=True) == "once\n24 1\n"
    )


@pytest.mark.parametrize("harm", ["deleted", "garbage", "pages", "version", "emptied", "table"])
def test_a_harmed_index_is_mended_by_the_next_command(home, harm, discards):
    Log(home).turn("hello")
    run(home, "rebuild")
    index = home / "index.sqlite"
    data = index.read_bytes()
    if harm == "deleted":
        index.unlink()
    elif harm in ("version", "table"):
        plain_sqlite(
            index, "pragma user_version = 7" if harm == "version" else "drop table _passages"
        )
    else:
        index.write_bytes(
            {"garbage": b"junk" * 999, "emptied": b"", "pages": data[:9000].ljust(len(data), b"x")}[
                harm
            ]
        )
    assert "hello" in run(home, "search", "hello").stdout
    assert not (home / "index.store.sqlite").exists()
    assert len(discards()) == (harm not in ("deleted", "emptied"))


def test_an_index_deleted_under_a_program_is_noticed(home, reader):
    Log(home)
    reader.sync()
    (home / "index.sqlite").unlink()
    Log(home)
    assert len(reader.sessions()) == 2 and (home / "index.sqlite").exists()


def test_a_killed_builder_leaves_the_old_answers(large_home):
    kill = "store.rebuild(progress=lambda *_: os.kill(os.getpid(), 9))"
    for _ in range(2):
        assert python(kill, large_home).wait() == -9
        assert len(run(large_home, "ls").stdout.splitlines()) == 25


def test_verify_finds_an_index_that_disagrees_with_a_log(home, reader):
    log = Log(home).turn("hi")
    reader.sync()
    db = apsw.Connection(reader.index_path)
    db.execute("update _turns set tokens = 99")
    db.close()
    assert [(p.kind, p.log_path[-42:-6]) for p in reader.verify()] == [("index_mismatch", log.id)]
    reader.rebuild()
    assert reader.verify() == []


def test_rebuilds_a_watcher_and_readers_at_once(large_home):
    with namzu_store.open(large_home) as store, store.watch():
        builders = [python("for _ in range(3): store.rebuild()", large_home) for _ in range(2)]
        check = "print({(len(store.sessions()), len(store.search('needle3'))) for _ in range(150)})"
        readers = [python(check, large_home) for _ in range(2)]
        while any(builder.poll() is None for builder in builders):
            assert store.sql("select count(*) as n from sessions") == [{"n": 24}]
        assert [output(process) for process in readers + builders] == ["{(24, 1)}"] * 2 + [""] * 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_watch_shows_new_lines_in_a_plain_shell_and_stops_cleanly(home, stop):
    log = Log(home).turn("one")
    watcher = subprocess.Popen([*CLI, "--home", home, "watch"], stderr=subprocess.PIPE, text=True)
    try:
        assert "Watching" in watcher.stderr.readline()
        assert "another watcher" in run(home, "watch", code=1).stderr

        def shows(query, expected):
            eventually(lambda: plain_sqlite(home / "index.sqlite", query) == expected)

        log.turn("two")
        shows("select turns from sessions", "2")
        with namzu_store.open(home) as store, store.create_session("/ours") as session:
            for count in "123":
                session.add_message("from a writer that stays open")
                shows("select messages from sessions where project = '-ours'", count)
        grandchild = Log(home, parent=Log(home, parent=Log(home, "new")))
        shows("select max(depth) from sessions", "2")
        grandchild.turn("deep")
        shows("select turns from sessions where depth = 2", "1")
        (home / "projects/new").rename(home / "projects/moved")
        shows("select count(*) from sessions where project = 'moved'", "3")
        (home / "index.sqlite").unlink()
        eventually((home / "index.sqlite").exists)
        shows("select count(*) from sessions", "5")
    finally:
        watcher.send_signal(stop)
    assert watcher.communicate(timeout=30)[1] == "" and watcher.returncode == 0


def test_with_a_watcher_a_new_reader_sees_all_that_came_before_it(home, reader, monkeypatch):
    monkeypatch.setattr("namzu_store.index.keeper._ANSWER_WITHIN", 30)
    rng, logs = random.Random(1), [Log(home)]
    with reader.watch():
        for _ in range(60):
            logs.append(Log(home, f"p.{rng.randrange(9)}", parent=rng.choice([None, *logs[-3:]])))
            rng.choice(logs).add("iteration_started")
            with namzu_store.open(home) as fresh:
                assert fresh._context.index._ask_watcher()
                listed = fresh._context.index.peek(
                    lambda db: dict(db.execute("select id, records from sessions"))
                )
            assert listed == {log.id: log.seq for log in logs}


def test_a_watcher_that_does_not_answer_is_not_waited_for(home):
    log = Log(home)
    watcher = python("store.watch(); print('up'); time.sleep(600)", home)
    try:
        watcher.stdout.readline()
        watcher.send_signal(signal.SIGSTOP)
        log.turn("while it slept")
        assert "while it slept" in run(home, "ls").stdout
    finally:
        watcher.kill()
        watcher.communicate()


@pytest.mark.skipif(sys.platform != "linux", reason="counts inotify watches")
def test_no_watch_is_spent_on_worktrees(home, reader):
    log = Log(home)
    for number in range(100):
        (log.folder / f"worktrees/w/{number}").mkdir(parents=True)
    with reader.watch():
        infos = [
            file.read_text() for file in list(Path("/proc/self/fdinfo").iterdir()) if file.exists()
        ]
        assert 0 < sum(info.count("inotify wd") for info in infos) < 10
