"""Counts the work that a call does. Unlike its time, that is the same on every machine."""

import builtins
import io
import os
import sys
import threading
import weakref
from collections import Counter
from contextlib import contextmanager, suppress

import apsw
import pytest

_ON_A_PATH = ("open", "stat", "lstat", "access", "readlink")


class _Listing(list):
    """What `os.scandir` gives, read to its end."""

    def __enter__(self):
        return iter(self)

    def __exit__(self, *_):
        pass


class Meter:
    """While entered, it hooks the SQLite connections that are made, so make them inside."""

    def __init__(self):
        self._work, self._connections, self._on = Counter(), weakref.WeakSet(), False

    def __enter__(self):
        apsw.connection_hooks.append(self._hook)
        return self

    def __exit__(self, *_):
        apsw.connection_hooks.remove(self._hook)

    def _hook(self, db):
        self._connections.add(db)
        db.set_progress_handler(self._step if self._on else None, 1, id=self)

    def _switch(self, on):
        self._on = on
        for db in list(self._connections):
            with suppress(apsw.ConnectionClosedError):
                self._hook(db)

    def _step(self):
        self._work["SQLite steps"] += 1
        return False

    def _line(self, frame, event, _):
        if frame.f_code.co_filename == __file__:
            return None
        self._work["Python lines"] += 1
        return self._line

    def _counted(self, real, counter=None):
        """Each call counts as a file, or else its result's length goes to `counter`."""

        def call(*arguments, **options):
            if counter != "bytes read":
                self._work["files"] += 1
            result = real(*arguments, **options)
            if counter:
                self._work[counter] += len(result)
            return result

        return call

    def _opening(self, real):
        work = self._work

        class Counted(io.FileIO):
            def readinto(self, buffer):
                size = super().readinto(buffer)
                work["bytes read"] += size or 0
                return size

            read, readall = io.RawIOBase.read, io.RawIOBase.readall  # through `readinto`

        def call(file, mode="r", *arguments, **options):
            work["files"] += 1
            if mode not in ("r", "rb"):
                return real(file, mode, *arguments, **options)
            raw = io.BufferedReader(Counted(file, closefd=options.get("closefd", True)))
            return raw if mode == "rb" else io.TextIOWrapper(raw, options.get("encoding"))

        return call

    @contextmanager
    def counting(self):
        """Gives a Counter, which is filled when the block ends."""
        work, scandir, tracer = Counter(), os.scandir, sys.gettrace()
        with pytest.MonkeyPatch.context() as patch:
            for name in _ON_A_PATH:
                patch.setattr(os, name, self._counted(getattr(os, name)))
            for name in ("read", "pread"):
                patch.setattr(os, name, self._counted(getattr(os, name), "bytes read"))
            patch.setattr(os, "listdir", self._counted(os.listdir, "entries listed"))
            listing = self._counted(lambda path: _Listing(scandir(path)), "entries listed")
            patch.setattr(os, "scandir", listing)
            for module in (builtins, io):
                patch.setattr(module, "open", self._opening(module.open))
            self._switch(True)
            self._work.clear()
            threading.settrace(self._line)
            sys.settrace(self._line)
            try:
                yield work
            finally:
                sys.settrace(tracer)
                threading.settrace(tracer)
                work.update(self._work)
                self._switch(False)
