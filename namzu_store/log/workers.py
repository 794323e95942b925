"""Runs a generator function over many jobs on all cores.

Workers are fresh interpreters that import only that function. `multiprocessing` would either
fork a program that has threads, or run a script that has no `__main__` guard a second time.
"""

import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any, TypeVar

from namzu_store.errors import NamzuError

Job = TypeVar("Job")
Result = TypeVar("Result")

_START = (
    "import sys; sys.path[:] = sys.argv[1:]; from namzu_store.log.workers import serve; serve()"
)
_WAITING_RESULTS = 16
_DIED = b"died"


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1


def fan_out(function: Callable[[Job], Iterator[Result]], jobs: Sequence[Job]) -> Iterator[Result]:
    """Each job's results come in order; those of different jobs are mixed."""
    count = min(cores(), len(jobs))
    if count < 2 or not sys.executable or getattr(sys, "frozen", False):
        for job in jobs:
            yield from function(job)
        return
    todo = list(reversed(jobs))
    results: queue.Queue[bytes | None] = queue.Queue(_WAITING_RESULTS)
    command = [sys.executable, "-c", _START, *sys.path]
    pipe = subprocess.PIPE
    workers = [
        subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        for _ in range(count)
    ]
    for worker in workers:
        threading.Thread(target=_feed, args=(worker, function, todo, results), daemon=True).start()
    try:
        while count:
            frame = results.get()
            if frame is None:
                count -= 1
            elif frame is _DIED:
                raise NamzuError("a worker process died; run the command again")
            elif isinstance(result := pickle.loads(frame), BaseException):
                raise result
            else:
                yield result
    finally:
        for worker in workers:
            worker.kill()
        while count:
            count -= results.get() is None


def _feed(
    worker: "subprocess.Popen[bytes]",
    function: object,
    todo: list[Any],
    results: "queue.Queue[bytes | None]",
) -> None:
    assert worker.stdin and worker.stdout
    try:
        with suppress(IndexError), worker:
            while True:
                _send(worker.stdin, pickle.dumps((function, todo.pop())))
                while frame := _receive(worker.stdout):
                    results.put(frame)
    except (EOFError, OSError):
        results.put(_DIED)
    finally:
        results.put(None)


def _send(pipe: IO[bytes], frame: bytes) -> None:
    pipe.write(len(frame).to_bytes(8))
    pipe.write(frame)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    header = pipe.read(8)
    frame = pipe.read(size := int.from_bytes(header))
    if len(header) < 8 or len(frame) < size:
        raise EOFError
    return frame


def serve() -> None:
    """A worker's main loop. An empty frame ends a job's results."""
    gc.disable()  # its passes over millions of fresh records find nothing; one a job is enough
    with suppress(EOFError, BrokenPipeError):
        while True:
            gc.collect(0)
            function, job = pickle.loads(_receive(sys.stdin.buffer))
            try:
                for result in function(job):
                    _send(sys.stdout.buffer, pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
            except NamzuError as error:
                _send(sys.stdout.buffer, pickle.dumps(error))
            _send(sys.stdout.buffer, b"")
    os._exit(0)
