"""Lists the parts of a source's database, and remembers the list until the database changes."""

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from namzu_store import values
from namzu_store.errors import InvalidInputError
from namzu_store.log import disk, scan
from namzu_store.model import Problem
from namzu_store.transfer.importers import files
from namzu_store.transfer.importers.source import Part, Unit

_Listings = dict[str, tuple[list[int], list[Part]]]


def split(
    units: list[Unit], cache_path: str, problems: list[Problem], *, dry_run: bool
) -> Iterator[Unit]:
    """The units, with one for each part in place of those that have `list_parts`."""
    for unit in units:
        if unit.list_parts is None:
            yield unit
            continue
        cache = files.document(cache_path, _Listings, []) or {}
        name, signatures = values.scrub(unit.name), list(map(scan.signature_of, unit.files))
        listed_at, parts = cache.get(name, ([], []))
        if listed_at != signatures:
            try:
                parts = unit.list_parts(unit.files[0])
            except (InvalidInputError, OSError) as error:
                disk.raise_if_passing(error)
                files.report(problems, unit.name, None, error)
                continue
            if not dry_run:
                _save(cache_path, cache | {name: (signatures, parts)})
        for part in parts:
            yield msgspec.structs.replace(unit, part=part, list_parts=None)


def _save(path: str, cache: _Listings) -> None:
    with suppress(OSError):  # only a cache
        disk.make_folder(os.path.dirname(path))
        disk.replace(path, [msgspec.json.encode(cache)], durable=False)
