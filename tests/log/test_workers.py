"""Worker processes: their errors reach the caller, and none is left behind."""

import errno
import os
import subprocess

import pytest

from namzu_store import NamzuError
from namzu_store.log import workers
from tests import line_interrupts
from tests.worker_jobs import fail, repeat, wait_for


@pytest.fixture(autouse=True)
def started(monkeypatch):
    processes, real = [], subprocess.Popen

    def start(*arguments, **options):
        processes.append(real(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(subprocess, "Popen", start)
    yield processes
    assert processes and all_ended(processes)


def all_ended(processes):
    return all(p.returncode is not None and p.stdin.closed and p.stdout.closed for p in processes)


def test_jobs_and_results_larger_than_a_pipe_arrive_whole_and_in_order():
    jobs = [(letter * 300_000, 20) for letter in "abcde"] + [("none", 0), ("small", 500)]
    results = list(workers.fan_out(repeat, jobs))
    for text, times in jobs:
        assert [number for found, number in results if found == text] == list(range(times))


@pytest.mark.parametrize(
    ("how", "error", "told"),
    [("memory", MemoryError, None), ("files", OSError, rf"Errno {errno.EMFILE}.*/a/log"),
     ("ours", KeyError, r'worker_jobs.py", line \d+, in fail'),
     ("unpicklable", RuntimeError, r"(?s)in fail.*Unpicklable: ab"), ("killed", NamzuError, "signal 9")],
)  # fmt: skip
def test_a_workers_error_reaches_the_caller_and_not_the_terminal(capfd, how, error, told):
    with pytest.raises(error, match=told):
        list(workers.fan_out(fail, ["never", how]))
    assert capfd.readouterr().err == ""


def test_a_worker_that_cannot_load_says_why(monkeypatch, capfd):
    monkeypatch.setattr("sys.path", [os.path.dirname(os.__file__)])
    with pytest.raises(NamzuError, match=r"died \(ModuleNotFoundError"):
        list(workers.fan_out(repeat, [("x" * 300_000, 1)] * 2))
    assert capfd.readouterr().err == ""


def test_a_workers_warning_is_logged_by_the_caller(caplog):
    assert sorted(workers.fan_out(fail, ["warning", "fine"])) == ["fine", "warning"]
    assert [(r.name, r.message) for r in caplog.records] == [("namzu_store", "from a worker")]


def test_when_a_worker_cannot_start_the_others_are_ended(monkeypatch, started):
    start = subprocess.Popen

    def only_one(*arguments, **options):
        if started:
            raise OSError(errno.EAGAIN, "no more processes")
        return start(*arguments, **options)

    monkeypatch.setattr(subprocess, "Popen", only_one)
    with pytest.raises(OSError, match="no more processes"):
        list(workers.fan_out(fail, ["never"] * 2))


def test_a_caller_that_stops_early_ends_the_workers():
    for result in workers.fan_out(fail, ["never", "fine"]):
        assert result == "fine"
        break


def test_the_caller_works_while_no_result_is_ready(tmp_path):
    paths = [str(tmp_path / name) for name in "abc"]
    todo = list(paths)

    def make_one():
        return bool(todo) and not os.mkdir(todo.pop())

    assert sorted(workers.fan_out(wait_for, paths, make_one)) == paths


def test_kept_workers_serve_the_next_call_unless_one_failed(started):
    with workers.kept():
        for text in "ab":
            assert list(workers.fan_out(repeat, [(text, 1)] * 2)) == [(text, 0)] * 2
        assert len(started) == 2
        with pytest.raises(KeyError):
            list(workers.fan_out(fail, ["never", "ours"]))
        assert all_ended(started)
        assert list(workers.fan_out(fail, ["fine"] * 2)) == ["fine"] * 2


@pytest.mark.slow
def test_ctrl_c_at_any_line_leaves_no_worker(started):
    def run():
        with workers.kept():
            for _ in range(2):
                list(workers.fan_out(repeat, [("a", 2)] * 2))

    interruptions = 0
    for _ in line_interrupts.at_each_line(workers, run):
        interruptions += 1
        assert all_ended(started)
    assert interruptions > 50
