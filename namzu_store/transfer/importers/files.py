"""Reads other programs' files as people copy and edit it. A bad line costs that line."""

import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from namzu_store import values
from namzu_store.dialects import times
from namzu_store.format.chain import BOM
from namzu_store.log import disk, scan
from namzu_store.model import Problem

T = TypeVar("T")

MAX_SOURCE_LINE = 64 << 20
_REPORTED_A_FILE = 100
# For the sources, which do not import `log`.
unless_unreadable = disk.unless_unreadable
signature_of = scan.signature_of

_decoders: dict[object, Callable[[bytes], Any]] = {}


def _parse(data: bytes, shape: type[T]) -> T:
    """ValueError says why not."""
    parsed: T
    if shape not in _decoders:
        _decoders[shape] = msgspec.json.Decoder(shape).decode
    try:
        parsed = _decoders[shape](data)
    except (ValueError, RecursionError):
        parsed = msgspec.convert(values.loads(data.removeprefix(BOM).strip(b"\0")), shape)
    return parsed


def report(problems: list[Problem], path: str, line: int | None, why: object) -> None:
    if len(problems) >= _REPORTED_A_FILE and problems[-_REPORTED_A_FILE].log_path == path:
        line, why = None, "more lines cannot be read either"
    problem = Problem(values.scrub(path), "unreadable", line, values.scrub(str(why)))
    if problems[-1:] != [problem]:
        problems.append(problem)


def jsonl(path: str, shape: type[T], problems: list[Problem]) -> Iterator[tuple[int, T]]:
    with open(path, "rb", buffering=1 << 18) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_SOURCE_LINE + 1), b""), 1):
            if len(line) > MAX_SOURCE_LINE:
                report(problems, path, number, f"the line is over {MAX_SOURCE_LINE >> 20} MiB long")
                while line and not line.endswith(b"\n"):
                    line = file.readline(1 << 20)
                continue
            try:
                yield number, _parse(line, shape)
            except ValueError as error:
                if line.removeprefix(BOM).strip():
                    report(problems, path, number, f"it is not a UTF-8 JSON record: {error}")


def document(path: str, shape: type[T], problems: list[Problem]) -> T | None:
    """None if the file is not there, or is reported."""
    try:
        return _parse(disk.read(path, values.MAX_BODY), shape)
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


def modified(path: str) -> str:
    return times.from_milliseconds(max(0, os.stat(path).st_mtime_ns // 1_000_000))
