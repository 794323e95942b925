"""Tells other processes which files of a home have changed, so that none has to scan.

Writers append notices to numbered files, with no lock and no sync. One whose notice ends past a
file's limit gives it again in the next file, so a reader can leave a full file for good. A reader
that cannot be sure of having seen every notice scans.
"""

import os
import re
import time
from contextlib import suppress
from typing import NamedTuple

from namzu_store.log import disk, layout, scan

_LIMIT = 1 << 20
_KEPT = 4
_ALARM = "alarm"
_NOTICE = re.compile(rb"\x01\d+ (%s[^\x00\x01]*)\x00" % layout.PROJECTS.encode())
_FIRST_BYTES = 24  # a notice starts with its time, so these tell two files of one name apart


def _file(home: str, name: int | str) -> str:
    return f"{layout.notices(home)}/{name}"


def _numbers(home: str) -> list[int]:
    with disk.unless_unreadable():
        return sorted(int(name) for name in os.listdir(layout.notices(home)) if name.isdecimal())
    return []


def _alarms(home: str) -> tuple[str, str]:
    """Readers scan when the first of these that exists has changed."""
    return _file(home, _ALARM), f"{home}/{layout.PROJECTS}"


def _raise_alarm(home: str) -> None:
    """It needs no descriptor and no room on the disk."""
    now = time.time_ns()
    for path in _alarms(home):
        with suppress(OSError):
            os.utime(path, ns=(now, now))
            return


def withdraw(home: str) -> None:
    """Remove all notices, and with them the paths that they name. Every reader then scans."""
    disk.remove_tree(layout.notices(home))
    _raise_alarm(home)


class Sender:
    def __init__(self, home: str) -> None:
        self._home, self._number = home, 0

    def send(self, path: str) -> None:
        """Call after the change, with a path relative to the home."""
        notice = b"\x01%d %s\x00" % (time.time_ns(), os.fsencode(path))
        try:
            while not self._append(notice):
                pass
        except OSError:  # the change stands, so readers must find it by themselves
            _raise_alarm(self._home)

    def _append(self, notice: bytes) -> bool:
        number = self._number
        try:
            fd = os.open(_file(self._home, number), os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)
        except FileNotFoundError:
            self._go_to_the_newest(at_least=0)
            return False
        try:
            is_whole = os.write(fd, notice) == len(notice)
            is_full = os.lseek(fd, 0, os.SEEK_CUR) > _LIMIT
        finally:
            os.close(fd)
        if is_full:
            self._go_to_the_newest(at_least=number + 1)
        return is_whole and not is_full

    def _go_to_the_newest(self, at_least: int) -> None:
        home, numbers = self._home, _numbers(self._home)
        newest = max([at_least, *numbers])
        disk.make_folder(layout.notices(home))
        for name in (_ALARM, newest):
            os.close(os.open(_file(home, name), os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600))
        self._number = newest
        for number in numbers:
            if number <= newest - _KEPT:
                disk.discard(_file(home, number))


class _Position(NamedTuple):
    number: int = 0
    offset: int = 0
    first_bytes: bytes = b""
    signature: int | None = scan.MISSING
    """Of the file as it was read. None: it is full, and the next is about to be made."""


class Receiver:
    """Its owner keeps threads from using it at once."""

    def __init__(self, home: str) -> None:
        self._home, self._alarms = home, _alarms(home)
        self._alarm: int | None = None
        self._at, self._path = _Position(), _file(home, 0)

    def _alarm_now(self) -> int:
        return _signature(self._alarms[0]) or _signature(self._alarms[1])

    def has_news(self) -> bool:
        return _signature(self._path) != self._at.signature or self._alarm_now() != self._alarm

    def receive(self) -> set[str] | None:
        """The paths that were sent since the last call. None if some may be missing."""
        alarm, names = self._alarm_now(), set[bytes]()
        followed = self._read_on(self._at, names) if alarm == self._alarm else None
        self._at = followed or self._end()
        self._alarm, self._path = alarm, _file(self._home, self._at.number)
        if followed is None:
            return None
        return {os.fsdecode(name) for name in names if b".." not in name.split(b"/")}

    def _read_on(self, at: _Position, names: set[bytes]) -> _Position | None:
        with disk.unless_unreadable():
            while True:
                now, news = _read(self._home, at.number, at.offset)
                if not now.first_bytes.startswith(at.first_bytes) or now.offset < at.offset:
                    return None
                names.update(_NOTICE.findall(news))
                if now.signature or not os.path.exists(_file(self._home, at.number + 1)):
                    return now._replace(offset=at.offset + news.rfind(b"\0") + 1)
                at = _Position(at.number + 1)
        return None

    def _end(self) -> _Position:
        newest = max(_numbers(self._home), default=0)
        with disk.unless_unreadable():
            return _read(self._home, newest, 2 * _LIMIT)[0]
        return _Position(newest)


def _signature(path: str) -> int:
    try:
        return scan.signature(os.stat(path))
    except OSError as error:
        disk.raise_if_passing(error)
        return scan.MISSING


def _read(home: str, number: int, offset: int) -> tuple[_Position, bytes]:
    """A file's end, and what it has from an offset to there."""
    with open(_file(home, number), "rb", buffering=0, opener=disk.without_waiting) as file:
        fd, found = file.fileno(), os.fstat(file.fileno())
        signature = scan.signature(found) if found.st_size <= _LIMIT else None
        end = _Position(number, found.st_size, os.pread(fd, _FIRST_BYTES, 0), signature)
        return end, os.pread(fd, max(0, min(found.st_size, 2 * _LIMIT) - offset), offset)
