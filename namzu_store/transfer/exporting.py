"""Takes history out: as text, as a bundle, or as Parquet."""

import os
import re
from collections.abc import Iterable, Iterator

from namzu_store import values
from namzu_store.api.queries import scope_of
from namzu_store.api.view import View
from namzu_store.errors import InvalidInputError, NamzuError, warn
from namzu_store.log import bundles, disk, layout
from namzu_store.model import Entry, TreeNode
from namzu_store.transfer import page

PathLike = str | os.PathLike[str]


def export_text(
    store: View, id: str, format: str = "markdown", *, tree: bool = False
) -> Iterator[str]:
    """A session, or with `tree` all below it too, as markdown, json or html, part by part."""
    writers = {"markdown": _markdown, "json": _json, "html": page.html}
    if format not in writers:
        raise InvalidInputError(f"the format must be one of {', '.join(writers)}, not {format!r}")
    nodes = store.tree(id)
    return map(values.scrub, writers[format](store, nodes, nodes if tree else nodes[:1]))


def _json(store: View, nodes: list[TreeNode], told: list[TreeNode]) -> Iterator[str]:
    for number, node in enumerate(told):
        facts = {
            "session": node.session,
            "total_tokens": node.total_tokens,
            "total_cost": node.total_cost,
            "turns": store.turns(node.session.id),
        }
        yield ",\n" if number else '{"sessions":[\n'
        yield values.dumps(facts).decode()[:-1] + ',"entries":['
        for count, entry in enumerate(page.entries(store, node.session)):
            yield (",\n" if count else "\n") + values.dumps(entry).decode()
        yield "]}"
    yield "\n]}\n"


def _inline(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#|~!]", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str) -> str:
    """Verbatim, inside a fence longer than any that it holds."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text.rstrip()}\n{fence}\n\n"


def _markdown_entry(entry: Entry) -> str:
    heading = _inline(page.heading_of(entry))
    if entry.kind in page.ONE_LINERS:
        return f"*{heading}: {_inline(entry.text)}*\n\n"
    return f"**{heading}**\n\n{_fenced(entry.text)}"


def _markdown(store: View, nodes: list[TreeNode], told: list[TreeNode]) -> Iterator[str]:
    for node in told:
        yield f"{'#' * min(node.level + 1, 6)} {_inline(node.session.title or 'Untitled')}\n\n"
        yield "".join(f"- {name}: {_inline(fact)}\n" for name, fact in page.facts(node)) + "\n"
        yield from map(_markdown_entry, page.entries(store, node.session))


def export_bundle(store: View, ids: Iterable[str] | None, path: PathLike) -> list[str]:
    """Write sessions with their children and side files, byte for byte; return their ids.

    With None, every session that is not in cold storage; a logged warning counts those that are.
    """
    home, target, cold = scope_of(store).home.path, os.path.abspath(path), 0
    if ids is None:
        store.refresh()
        listed = store.sessions(None, children=True, archived=True)
        sessions = [session for session in listed if not session.bundle]
        cold = len(listed) - len(sessions)
    else:
        tops = [ids] if isinstance(ids, str) else ids
        sessions = [node.session for top in tops for node in store.tree(top)]
    logs = {s.id: scope_of(store).require(s.id).warm().path for s in sessions}
    folders = {layout.project_folder(home, session.project) for session in sessions}
    with disk.reporting("write", target):
        files = [f"{folder}/{layout.PROJECT_FILE}" for folder in sorted(folders)]
        files = [file for file in files if os.path.isfile(file)]
        files += [file for log in logs.values() for file in bundles.files_of(log)]
        disk.replace(target, bundles.pack(home, files))
    if cold:
        counted = "1 session" if cold == 1 else f"{cold:,} sessions"
        warn(
            f"{target} leaves out {counted} in cold storage; restore and export again, or keep a "
            "copy of the cold storage folder with it"
        )
    return list(logs)


def export_parquet(store: View, folder: PathLike, *, machine: str | None = None) -> dict[str, int]:
    """Write `<folder>/<table>/machine=<machine>/part-0.parquet` for each public table and for
    `messages`, and return the rows of each. A tenant's view writes only that tenant's rows.

    Needs the `parquet` extra.
    """
    try:
        from namzu_store.transfer import parquet
    except ModuleNotFoundError as error:
        raise NamzuError(
            f"Parquet needs namzu-store's parquet extra, or pyarrow: {error}"
        ) from None
    name = layout.segment(machine or os.uname().nodename, "the machine's name")
    return parquet.export(store, os.path.abspath(folder), name)
