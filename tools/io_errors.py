"""python -m tools.io_errors: fail each write, sync, link and rename of each operation in turn."""

import errno
import os
import sys
import tempfile
from itertools import count
from pathlib import Path
from unittest.mock import patch

import namzu_store
from namzu_store.log import disk
from tools import workload

_FAILING = ("write", "fsync", "fdatasync", "link", "rename", "mkdir", "ftruncate")


class FailingDisk:
    """Stands in for `os` inside `namzu_store.log.disk`. A full disk stays full; EIO comes once."""

    def __init__(self, at, code):
        self._left, self._code, self.failed = at, code, False

    def __getattr__(self, name):
        real = getattr(os, name)
        if name not in _FAILING:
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


def _attempt(top, name, failing, before, after):
    operation = workload.OPERATIONS[name][1]
    with namzu_store.open(top / "home") as store:
        try:
            with patch.object(disk, "os", failing):
                operation(store, top)
            allowed = [after]
        except namzu_store.StorageError as error:
            assert error.path in str(error) and os.strerror(failing._code) in str(error), error
            allowed = [before, after]
        workload.next_writer(store)
        seen = workload.observe(store, name)
        assert seen in allowed, seen
        if seen == before:
            operation(store, top)
            store.sync()
            assert workload.observe(store, name) == after
        assert {problem.kind for problem in store.verify()} <= {"no_project_file"}


def run(top, name, codes=(errno.ENOSPC, errno.EIO), every=1):
    """Returns how many failures were tried."""
    workload.set_up(top, name)
    with namzu_store.open(top / "home") as store:
        before = workload.observe(store, name)
        workload.OPERATIONS[name][1](store, top)
        store.sync()
        after = workload.observe(store, name)
    tried = 0
    for code in codes:
        for at in count(0, every):
            workload.set_up(top, name)
            failing = FailingDisk(at, code)
            try:
                _attempt(top, name, failing, before, after)
            except Exception as error:
                raise AssertionError(
                    f"{name}, call {at}, {os.strerror(code)}: {error!r}"
                ) from error
            if not failing.failed:
                break
            tried += 1
    return tried


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        total = 0
        for chosen in sys.argv[1:] or workload.OPERATIONS:
            total += (failures := run(Path(temporary, "top").resolve(), chosen))
            print(f"{chosen}: {failures} failures", flush=True)
        print(f"{total} failures, all handled")
