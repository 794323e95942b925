"""The public functions that take history out. The work is in `exporters/`."""

import os
from collections.abc import Iterable, Iterator

from namzu_store import lazy, values
from namzu_store.api import arguments
from namzu_store.api.view import View
from namzu_store.errors import NamzuError
from namzu_store.log import layout
from namzu_store.model import PathLike
from namzu_store.transfer.exporters import TextFormat, bundle
from namzu_store.transfer.screening import Screen
from namzu_store.transfer.transcripts import transcripts_of


def export_text(
    store: View,
    id: str,
    format: TextFormat = "markdown",
    *,
    tree: bool = False,
    redact: bool = False,
) -> Iterator[str]:
    """Yield a session's transcript as text, part by part.

    Args:
        store: A store, or a tenant's view of one.
        id: The session.
        format: `markdown`, `json`, or `html` for a page that needs no other file.
        tree: Also give the transcripts of all sessions below it.
        redact: Mask keys, tokens and passwords. Without it, a logged warning tells of them.
    """
    arguments.instance(store, View, "the store")
    arguments.one_of(format, TextFormat, "the format")
    exporter, nodes = lazy.module(f"{__package__}.exporters.{format}"), store.tree(id)
    screen = Screen(redact=redact)
    named = nodes if tree or format == "html" else nodes[:1]  # a page always lists the whole tree
    nodes = [screen.passed(node, node.session.id) for node in named]
    shown = nodes if tree else nodes[:1]

    def parts() -> Iterator[str]:
        bodies, images = format == "json", format == "html" and not redact
        transcripts = transcripts_of(store, shown, screen, bodies=bodies, images=images)
        yield from map(values.scrub, exporter.parts(nodes, shown, transcripts))
        screen.warn()

    return parts()


def export_bundle(store: View, ids: Iterable[str] | None, path: PathLike) -> list[str]:
    """Write sessions with their children and side files, byte for byte, and return their ids.

    Secrets cannot be masked in a bundle. A logged warning tells of them.

    Args:
        store: A store, or a tenant's view of one.
        ids: The sessions. None is all that are not in cold storage; a logged warning counts
            those that are.
        path: The `.tar.gz` file to write or replace.
    """
    arguments.instance(store, View, "the store")
    tops = None if ids is None else arguments.listed(ids, str, "the ids")
    target = os.path.abspath(arguments.path(path, "the bundle's path"))
    return bundle.export(store, tops, target)


def export_parquet(
    store: View, folder: PathLike, *, machine: str | None = None, redact: bool = False
) -> dict[str, int]:
    """Write each public table, and `messages`, as Parquet, and return how many rows each has.

    Needs the `parquet` extra.

    Args:
        store: A store, or a tenant's view, which writes only that tenant's rows.
        folder: Gets `<table>/machine=<machine>/part-0.parquet` for each table.
        machine: The partition's name; by default, this host's.
        redact: Mask keys, tokens and passwords. Without it, a logged warning tells of them.
    """
    arguments.instance(store, View, "the store")
    target = os.path.abspath(arguments.path(folder, "the folder"))
    arguments.optional(machine, str, "the machine's name")
    try:
        from namzu_store.transfer.exporters import parquet
    except ModuleNotFoundError as error:
        raise NamzuError(
            f"{error}. Install the extra: pip install 'namzu-store[parquet]'"
        ) from None
    name = layout.segment(machine or os.uname().nodename, "the machine's name")
    return parquet.export(store, target, name, Screen(redact=redact))
