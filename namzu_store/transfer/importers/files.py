"""Reads other programs' files as people copy and edit it. A bad line costs that line."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from io import BytesIO
from itertools import accumulate, count
from typing import IO, Any, Generic, TypeVar

import msgspec

from namzu_store import values
from namzu_store.dialects import times
from namzu_store.format.chain import BOM
from namzu_store.log import disk, scan, workers
from namzu_store.model import Problem
from namzu_store.transfer.importers import joined

T = TypeVar("T")

MAX_SOURCE_LINE = 64 << 20
_REPORTED_A_FILE = 100
_CHECKED_BYTES = 4096
_SKIMMED_AT_ONCE = 1 << 17
_BYTES_A_RUN = 1 << 19
# For the sources, which do not import `log`.
unless_unreadable = disk.unless_unreadable
signature_of = scan.signature_of
fan_out = workers.fan_out

_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def parse(data: bytes, shape: type[T]) -> T:
    """ValueError says why not."""
    parsed: T
    try:
        parsed = _decoder(shape).decode(data)
    except (ValueError, RecursionError):
        parsed = msgspec.convert(values.loads(data.removeprefix(BOM).strip(b"\0")), shape)
    return parsed


def report(problems: list[Problem], path: str, line: int | None, why: object) -> None:
    if len(problems) >= _REPORTED_A_FILE and problems[-_REPORTED_A_FILE].log_path == path:
        line, why = None, "more lines cannot be read either"
    problem = Problem(values.scrub(path), "unreadable", line, values.scrub(str(why)))
    if problems[-1:] != [problem]:
        problems.append(problem)


class Position(msgspec.Struct, array_like=True, frozen=True):
    """Where reading goes on. It is made by `position`, for a `Bookmark`'s state."""

    offset: int = 0
    line: int = 1
    checksum: int = 0
    """Of the file's first bytes, and of those just before `offset`."""


START = Position()


class Record(msgspec.Struct, Generic[T], gc=False):
    """A record of a JSONL file. `start` and `end` are each an offset and a line number."""

    value: T
    start: tuple[int, int]
    end: tuple[int, int]

    @property
    def line(self) -> int:
        return self.start[1]


def position(path: str, place: tuple[int, int]) -> Position:
    """From a record's `start` or `end`. It reads the file, so ask once, not for each record."""
    offset, line = place
    size = min(offset, _CHECKED_BYTES)
    with open(path, "rb", buffering=0) as file:
        first = file.read(size)
        file.seek(offset - size)
        return Position(offset, line, zlib.crc32(first + file.read(size)))


def only_grew(path: str, since: Position) -> bool:
    """False if the file was cut, rewritten or replaced, so that it must be read from its start."""
    return position(path, (since.offset, since.line)) == since


def _open(path: str) -> IO[bytes]:
    return open(path, "rb", buffering=1 << 16)


def records(
    path: str,
    shape: type[T],
    problems: list[Problem],
    since: Position = START,
    opener: Callable[[str], IO[bytes]] = _open,
) -> Iterator[Record[T]]:
    """The records from a position on, also where several share a line.

    No record's `end` lies in or after an unfinished last line, so that is read again next time.
    """
    with opener(path) as file:
        end = file.seek(since.offset)
        lines = iter(partial(file.readline, MAX_SOURCE_LINE + 1), b"")
        for number, line in enumerate(lines, since.line):
            start, end = end, end + len(line)
            if len(line) > MAX_SOURCE_LINE:
                report(problems, path, number, f"the line is over {MAX_SOURCE_LINE >> 20} MiB long")
                while line and not line.endswith(b"\n"):
                    line = file.readline(1 << 20)
                end = file.tell()
                continue
            is_ended = line.endswith(b"\n")
            try:
                value = parse(line, shape)
            except ValueError as error:
                unread = len(line.removeprefix(BOM).strip())
                for left, right in joined.spans(line):
                    with suppress(ValueError):
                        value = parse(line[left:right], shape)
                        unread -= right - left
                        yield Record(value, (start + left, number), (start + right, number))
                if unread > 0:
                    report(problems, path, number, f"it is not a UTF-8 JSON record: {error}")
            else:
                yield Record(value, (start, number), (end, number + is_ended))
            if not is_ended:  # what is written meanwhile is the rest of this line
                return


def runs(
    path: str, shape: type[T], problems: list[Problem], since: Position, until: int
) -> Iterator[list[Record[T]]]:
    """The `records` that start before an offset, many at a time.

    Steps that each take a whole run are a tenth faster than steps that take turns at each record,
    since their code stays in the processor's caches.
    """
    decode, offset, number = _decoder(shape).decode, since.offset, since.line
    with open(path, "rb", buffering=0) as file, suppress(ValueError, RecursionError):
        while offset < until:
            data = os.pread(file.fileno(), min(_BYTES_A_RUN, until - offset), offset)
            lines = BytesIO(data[: data.rfind(b"\n") + 1]).readlines()
            if not lines:
                break
            places = [*zip(accumulate(map(len, lines), initial=offset), count(number))]
            yield [*map(Record, map(decode, lines), places, places[1:])]
            offset, number = places[-1]
    run: list[Record[T]] = []  # from here on, lines are odd, very long or unfinished
    for record in records(path, shape, problems, Position(offset, number)):
        if record.start[0] >= until:
            break
        run.append(record)
        if record.end[0] - run[0].start[0] >= _BYTES_A_RUN:
            yield run
            run = []
    yield run


def jsonl(path: str, shape: type[T], problems: list[Problem]) -> Iterator[tuple[int, T]]:
    """All records, each with the number of its line."""
    return ((record.line, record.value) for record in records(path, shape, problems))


def skim(path: str, shape: type[T], since: Position = START) -> Iterator[T]:
    """The values of `records`, several times faster. It reports nothing."""
    decode = _decoder(shape).decode_lines
    with open(path, "rb") as file:
        offset = file.seek(since.offset)
        with suppress(ValueError, RecursionError):
            while lines := file.read(_SKIMMED_AT_ONCE) + file.readline(MAX_SOURCE_LINE):
                yield from decode(lines)
                offset += len(lines)
            return
    yield from (record.value for record in records(path, shape, [], Position(offset)))


def document(path: str, shape: type[T], problems: list[Problem]) -> T | None:
    """None if the file is not there, or is reported."""
    try:
        return parse(disk.read(path, values.MAX_BODY), shape)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        disk.raise_if_passing(error)
        report(problems, path, None, f"it is not UTF-8 JSON of the expected shape: {error}")
        return None


def walk(path: str, problems: list[Problem], sparing: tuple[str, ...] = ()) -> list[str]:
    """The plain files at or below a path. Links to folders are followed one level down only."""
    found, pending = [], [path]
    if os.path.isfile(path):
        return [path]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) or (
                        folder == path and os.path.isdir(entry.path)
                    ):
                        pending += [] if entry.name in sparing else [entry.path]
                    elif entry.is_file(follow_symlinks=False) or os.path.isfile(entry.path):
                        found += [] if entry.name.startswith("._") else [entry.path]
        except OSError as error:
            scan.raise_unless_unreadable(error)
            report(problems, folder, None, error.strerror)
    return sorted(found)


def children(folder: str, problems: list[Problem]) -> list[str]:
    """The files and folders directly in a folder. One that is not there has none."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        scan.raise_unless_unreadable(error)
        report(problems, folder, None, error.strerror)
        return []
    return [os.path.join(folder, name) for name in sorted(names) if not name.startswith("._")]


def modified(path: str) -> str:
    return times.from_milliseconds(max(0, os.stat(path).st_mtime_ns // 1_000_000))
