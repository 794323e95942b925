"""python -m tools.io_errors: fail each file operation of each of our operations in turn."""

import builtins
import errno
import logging
import os
import resource
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from logging.handlers import BufferingHandler
from pathlib import Path
from unittest.mock import patch

import namzu_store
from namzu_store.log import disk
from tools import workload

_CHANGES = ("write", "fsync", "fdatasync", "link", "rename", "mkdir", "ftruncate")
_OPEN = builtins.open
_OPENS = [(os, "open"), (os, "scandir"), (os, "listdir"), (builtins, "open")]
_READS = [(os, "pread")]
CODES = (errno.ENOSPC, errno.EIO, errno.EMFILE, errno.ENOMEM)


class FailingDisk:
    """Stands in for `os` inside `namzu_store.log.disk`. A full disk stays full; EIO comes once."""

    def __init__(self, at, code):
        self._left, self._code, self.failed = at, code, False

    def __getattr__(self, name):
        real = getattr(os, name)
        if name not in _CHANGES:
            return real

        def call(*arguments):
            self._left -= 1
            still_full = self.failed and self._code == errno.ENOSPC and name in ("write", "link")
            if self._left != -1 and not still_full:
                return real(*arguments)
            self.failed = True
            if name == "write":
                real(arguments[0], arguments[1][: len(arguments[1]) // 2])
            raise OSError(self._code, os.strerror(self._code))

        return call

    def applied(self):
        return patch.object(disk, "os", self)


class FailingReads:
    """One of the package's opens or reads fails."""

    def __init__(self, at, code):
        self._left, self._code, self.failed = at, code, False

    def _failing(self, real):
        def call(*arguments, **options):
            only_wraps = real is _OPEN and isinstance(arguments[0], int)  # which opens nothing
            if sys._getframe(1).f_globals["__name__"].startswith("namzu_store") and not only_wraps:
                self._left -= 1
                if self._left == -1:
                    self.failed = True
                    raise OSError(self._code, os.strerror(self._code))
            return real(*arguments, **options)

        return call

    @contextmanager
    def applied(self):
        with ExitStack() as stack:
            for owner, name in _OPENS + (_READS if self._code == errno.ENOMEM else []):
                stack.enter_context(patch.object(owner, name, self._failing(getattr(owner, name))))
            yield


class FewDescriptors:
    """The real limit, which SQLite runs into as well: only so many more files can be open."""

    def __init__(self, free):
        self._free, self.failed = free, free < 8

    @contextmanager
    def applied(self):
        limits, held = resource.getrlimit(resource.RLIMIT_NOFILE), []
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
        try:
            with suppress(OSError):
                while True:
                    held.append(os.open(os.devnull, os.O_RDONLY))
            for _ in range(self._free):
                os.close(held.pop())
            yield
        finally:
            for fd in held:
                os.close(fd)
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def _require_clear(error, code):
    assert error.path in str(error) and os.strerror(code) in str(error), error
    assert code != errno.ENOSPC or "full" in str(error), error


@contextmanager
def _warnings():
    logger, kept = logging.getLogger("namzu_store"), BufferingHandler(sys.maxsize)
    logger.addHandler(kept)
    try:
        yield kept.buffer
    finally:
        logger.removeHandler(kept)


def _attempt(trial, failing, code):
    with trial.start() as store, _warnings() as warned:
        try:
            with failing.applied():
                trial.operate(store)
            allowed = [trial.after]
        except namzu_store.StorageError as error:
            _require_clear(error, code)
            allowed = [trial.before, trial.after]
        if code == errno.ENOSPC and any("redact that text" in w.getMessage() for w in warned):
            store.redact(workload.SECRET)  # a full disk has no room to rewrite a parent's log
        trial.check_afterwards(store, allowed)


def _attempt_to_read(trial, failing, code):
    """The index has something to take in, and must not remember that it could not."""
    with trial.start() as store:
        trial.operate(store)
        with namzu_store.open(store.home, f"{store.home}/../other.sqlite") as other:
            right = workload.ask(other)
        try:
            with failing.applied():
                answer = workload.ask(store)
            assert answer == right, answer
        except namzu_store.StorageError as error:
            _require_clear(error, code)
        assert workload.ask(store) == right
        assert store.verify() == [] and store.index_path.endswith("/index.sqlite")


def _sweep(trial, attempt, codes, every):
    kinds = [(code, lambda at, code=code: _failing(at, code), every) for code in codes]
    if errno.EMFILE in codes:
        kinds.append((errno.EMFILE, FewDescriptors, 1 + (every > 1)))
    tried = 0
    for code, make, step in kinds:
        for at in count(0, step):
            failing = make(at)
            try:
                attempt(trial, failing, code)
            except Exception as error:
                where = f"{trial.name}, {type(failing).__name__} {at}, {os.strerror(code)}"
                raise AssertionError(f"{where}: {error!r}") from error
            if not failing.failed:
                break
            tried += 1
    return tried


def _failing(at, code):
    return (FailingDisk if code in (errno.ENOSPC, errno.EIO) else FailingReads)(at, code)


def run(top, name, codes=CODES, every=1):
    """Returns how many failures were tried."""
    return _sweep(workload.Trial(top, name), _attempt, codes, every)


def run_reads(top, name, every=1):
    return _sweep(workload.Trial(top, name), _attempt_to_read, (errno.EMFILE, errno.ENOMEM), every)


READ_AFTER = ("append", "spill", "spawn", "note")

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        total, top = 0, Path(temporary, "top").resolve()
        for chosen in sys.argv[1:] or workload.OPERATIONS:
            failures = run(top, chosen) + (run_reads(top, chosen) if chosen in READ_AFTER else 0)
            print(f"{chosen}: {failures} failures", flush=True)
            total += failures
        print(f"{total} failures, all handled")
