"""Runs a generator function over many jobs on all cores.

Workers are fresh interpreters that import only that function. `multiprocessing` would either
fork a program that has threads, or run a script that has no `__main__` guard a second time.
The caller's thread does all the talking, so there is no other that could fail or be waited for.
"""

import fcntl
import gc
import os
import pickle
import select
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, TypeVar, cast

from namzu_store.errors import NamzuError, warn

Job = TypeVar("Job")
Result = TypeVar("Result")

# The collector's passes over modules and fresh records find nothing; one a job is enough.
_START = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:];"
    "from namzu_store.log.workers import serve; serve()"
)
_HEADER = 8
# So that a worker has work, and room for its results, while the caller is busy with one.
_JOBS_AHEAD = 4
_PIPE_BYTES = 1 << 20
_WAITING_RESULTS = 16
_LAST_WORDS = 1 << 16

_this_thread = threading.local()
os.register_at_fork(after_in_child=lambda: _this_thread.__dict__.clear())


class WorkerDiedError(NamzuError):
    """A worker ended without saying why, as when the system kills it for its memory."""


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1


@contextmanager
def kept() -> Iterator[None]:
    """In the block, a `fan_out` that ends well leaves its workers to the next. Starting is slow."""
    spare: list[subprocess.Popen[bytes]] = []
    try:
        try:
            _this_thread.spare = spare
            yield
        finally:
            _this_thread.spare = None
            _end(spare)
    finally:  # in case Ctrl-C cut the first short
        _this_thread.spare = None
        _end(spare)


def fan_out(
    function: Callable[[Job], Iterator[Result]],
    jobs: Sequence[Job],
    meanwhile: Callable[[], bool] = bool,
) -> Iterator[Result]:
    """Each job's results come in order; those of different jobs are mixed.

    A worker's error is raised here. However this ends, no worker is left. Whenever no result is
    ready, `meanwhile` may do a short piece of the caller's own work, and says whether it did.
    """
    count = min(cores(), len(jobs))
    if count < 2 or not sys.executable or getattr(sys, "frozen", False):
        for job in jobs:
            yield from function(job)
        return
    command, pipe = [sys.executable, "-c", _START, *sys.path], subprocess.PIPE
    processes: list[subprocess.Popen[bytes]] = []
    spare = getattr(_this_thread, "spare", None)

    def start() -> "subprocess.Popen[bytes]":
        return subprocess.Popen(command, 0, None, pipe, pipe, pipe, start_new_session=True)

    try:
        try:
            while spare and len(processes) < count:
                processes.append(spare[-1])
                spare.pop()
            while len(processes) < count:
                processes.append(start())
            todo = (pickle.dumps((function, job)) for job in jobs)
            for frame in _exchange([_Worker(process) for process in processes], todo, meanwhile):
                if isinstance(result := pickle.loads(frame), BaseException):
                    raise result
                yield result
            if spare is not None:
                spare += processes
                processes = []
        finally:
            _end(processes)
    finally:
        _end(processes)  # in case Ctrl-C cut the first short


def _end(processes: "list[subprocess.Popen[bytes]]") -> None:
    for process in processes:
        process.kill()
    for process in processes:
        with process:  # closes its pipes
            process.wait()


class _Worker:
    """Our side of a worker's pipes."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        pipes = cast(list[IO[bytes]], [process.stdin, process.stdout, process.stderr])
        self.stdin, self.stdout, self.stderr = (pipe.fileno() for pipe in pipes)
        os.set_blocking(self.stdin, False)
        if sys.platform == "linux":
            with suppress(OSError):  # a user's pipes have a quota
                fcntl.fcntl(self.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.jobs, self.unsent = 0, bytearray()
        self._process, self._received, self._said = process, bytearray(), b""

    def give(self, job: bytes) -> None:
        self.jobs += 1
        self.unsent += len(job).to_bytes(_HEADER) + job

    def send(self) -> None:
        try:
            del self.unsent[: os.write(self.stdin, self.unsent)]
        except BrokenPipeError:  # its output says why
            self.unsent.clear()

    def receive(self) -> Iterator[bytearray]:
        if not (data := os.read(self.stdout, _PIPE_BYTES)):
            raise self._death()
        received = self._received
        received += data
        while len(received) >= (end := _HEADER + int.from_bytes(received[:_HEADER])):
            frame = received[_HEADER:end]
            del received[:end]
            if frame:
                yield frame
            else:
                self.jobs -= 1

    def listen(self) -> bool:
        """Kept from the user's terminal, where it could be a traceback."""
        data = os.read(self.stderr, 1 << 16)
        self._said = (self._said + data)[-_LAST_WORDS:]
        return bool(data)

    def _death(self) -> Exception:
        while self.listen():
            pass
        code, said = self._process.wait(), self._said.decode(errors="replace").strip()
        cause = said.rpartition("\n")[2] or (f"signal {-code}" if code < 0 else f"exit code {code}")
        if cause.startswith("MemoryError"):
            return MemoryError()
        error = WorkerDiedError(f"a worker process died ({cause:.300}); run the command again")
        if said:
            error.add_note(said)
        return error

    def pass_on_warnings(self) -> None:
        for line in self._said.decode(errors="replace").splitlines():
            warn(line)


def _exchange(
    workers: list[_Worker], todo: Iterator[bytes], meanwhile: Callable[[], bool]
) -> Iterator[bytearray]:
    frames: deque[bytearray] = deque()
    while True:
        for ahead in range(_JOBS_AHEAD):
            for worker in workers:
                if worker.jobs <= ahead and (job := next(todo, None)):
                    worker.give(job)
        busy = [worker for worker in workers if worker.jobs]
        if not (busy or frames):
            break
        # Empty the pipes before handing over a result: a full one stops its worker.
        if len(frames) < _WAITING_RESULTS and _move_bytes(busy, frames, wait=False):
            continue
        if frames:
            yield frames.popleft()
        elif not meanwhile():
            _move_bytes(busy, frames, wait=True)
    for worker in workers:
        worker.pass_on_warnings()


def _move_bytes(workers: list[_Worker], frames: deque[bytearray], *, wait: bool) -> bool:
    """Whether any pipe was ready."""
    poll = select.poll()
    for worker in workers:
        poll.register(worker.stdout, select.POLLIN)
        poll.register(worker.stderr, select.POLLIN)
        if worker.unsent:
            poll.register(worker.stdin, select.POLLOUT)
    ready = dict(poll.poll(None if wait else 0))
    for worker in workers:
        if worker.stdin in ready:
            worker.send()
        if worker.stderr in ready:
            worker.listen()
        if worker.stdout in ready:
            frames.extend(worker.receive())
    return bool(ready)


def _send(frame: bytes) -> None:
    sys.stdout.buffer.write(len(frame).to_bytes(_HEADER))
    sys.stdout.buffer.write(frame)
    sys.stdout.buffer.flush()


def _receive() -> bytes:
    header = sys.stdin.buffer.read(_HEADER)
    frame = sys.stdin.buffer.read(size := int.from_bytes(header))
    if len(header) < _HEADER or len(frame) < size:
        raise EOFError
    return frame


def _pickled(error: Exception) -> bytes:
    """Pickling drops a traceback, so an error that nobody expects carries its own as a note."""
    if isinstance(error, MemoryError):
        return pickle.dumps(MemoryError())
    import traceback

    told = "In a worker process:\n" + "".join(traceback.format_exception(error))
    if not isinstance(error, NamzuError | OSError):
        error.add_note(told)
    try:
        pickle.loads(frame := pickle.dumps(error))
    except (pickle.PickleError, TypeError, AttributeError):
        return pickle.dumps(RuntimeError(told))
    return frame


def _frames(request: bytes) -> Iterator[bytes]:
    try:
        function, job = pickle.loads(request)
        for result in function(job):
            yield pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        yield _pickled(error)


def serve() -> None:
    """A worker's main loop. An empty frame ends a job's results."""
    with suppress(EOFError, BrokenPipeError):  # the caller has gone
        while True:
            gc.collect(0)
            for frame in _frames(_receive()):
                _send(frame)
            _send(b"")
    os._exit(0)
