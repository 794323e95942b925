"""The option `--import`, which names the sources to keep importing from."""

import os
from collections.abc import Iterable

import click

from namzu_store import transfer
from namzu_store.dialects.sources import AGENTS, PROGRAMS

Followed = tuple[transfer.SourceName, str]

ALL = "all"


def followed(given: Iterable[str]) -> list[Followed]:
    """Each source with its whole path."""
    found: list[Followed] = []
    for item in given:
        source, _, path = item.partition("=")
        if item == ALL:
            found += [(name, transfer.usual_place(name)) for name in AGENTS]
        elif source in PROGRAMS:
            place = os.path.abspath(os.path.expanduser(path or transfer.usual_place(source)))
            found.append((source, place))
        else:
            raise click.BadParameter(f"cannot watch {source!r}", param_hint="--import")
    return list(dict.fromkeys(found))


import_option = click.option(
    "--import",
    "sources",
    multiple=True,
    is_flag=False,
    flag_value=ALL,
    metavar="[SOURCE[=PATH]]",
    callback=lambda _context, _parameter, given: followed(given),
    help=f"Import from a source ({', '.join(PROGRAMS)}) as its files change; alone, from all.",
)
