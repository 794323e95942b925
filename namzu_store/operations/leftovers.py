"""The files of a home that are no session's, and its indexes, for what must erase from all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from namzu_store.engine import holdings
from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.index import others
from namzu_store.log import bundles, contents, digests, disk, layout, notices, scan

_ANOTHERS = "it is not history, so it was left for you to change or remove"


def caches(home: str, tenant_id: str | None) -> list[str]:
    """What imports keep of their sources: a tenant's, or everyone's."""
    start = layout.import_cache(home, "").removesuffix(".json")
    found = contents.files(f"{home}/{layout.OURS}", os.path.isdir)
    return [path for path in found if path.startswith(start) and (tenant_id or "") in path]


def bundles_of(home: Home, tenant_id: str) -> Iterator[str]:
    """Those in the home that have anything of a tenant's."""
    for path in contents.files(home.path, f"{home.path}/{layout.PROJECTS}".__eq__):
        if path.endswith(layout.BUNDLE):
            with suppress(*bundles.NOT_WHOLE), disk.unless_unreadable():
                if names(bundles.chunks(path), tenant_id):
                    yield path


def names(chunks: Iterable[bytes], tenant_id: str) -> bool:
    """Whether a file names the tenant, or a project of its own."""
    signs, last = [tenant_id.encode(), layout.slugs("", tenant_id)[0].encode()], b""
    for chunk in chunks:
        if any(sign in last + chunk for sign in signs):
            return True
        last = chunk[-64:]
    return False


def _bundles_in_use(logs: list[str]) -> Iterator[str]:
    for path in logs:
        with disk.unless_unreadable():
            if path.endswith(layout.TOMBSTONE) and (stone := digests.of(path).state.tombstone):
                yield os.path.realpath(stone.bundle)


def files(scope: Scope, *, whole: bool) -> Iterator[tuple[str, str | None]]:
    """Each with why it must not be changed, if so. Unless `whole`, only the caches."""
    home, top = scope.home, scope.home.path
    own_caches = caches(top, scope.tenant.id)
    yield from ((path, None) for path in own_caches)
    if not whole:
        return
    logs = [f"{top}/{name}" for name in scan.whole_home(top).files if layout.is_chained(name)]
    passed = {*logs, *map(layout.child_meta, logs), *own_caches, layout.notices(top)}
    # Closing an index that was opened as a plain file would drop this process's locks on it.
    passed.update(
        index + end
        for index in (*others.beside(home.index), home.index.database.location.file)
        for end in ("", "-wal", "-shm")
    )
    passed.update(_bundles_in_use(logs))
    folders = {layout.session_folder(log) for log in logs if not layout.annotated_id(log)}

    def is_passed_over(path: str) -> bool:
        folder, name = os.path.split(path)
        return path in passed or (folder in folders and name != layout.SUBAGENTS)

    own = [layout.project_folder(top, slug) for slug in holdings.projects(scope)]
    for folder in own if scope.tenant.id else [top]:
        for path in contents.files(folder, is_passed_over):
            yield path, _why_not(home.relative(path))
    if scope.tenant.id:
        yield from ((path, _ANOTHERS) for path in set(bundles_of(home, scope.tenant.id)) - passed)


def _why_not(name: str) -> str | None:
    first, slug, entry, *_ = [*name.split("/"), "", ""]
    if first != layout.PROJECTS:
        return None if layout.is_disposable(name) else _ANOTHERS
    if entry == layout.PROJECT_FILE:
        return "it is part of the project's working directory; move the project"
    return _ANOTHERS if entry == layout.WORKTREES or layout.is_legacy_project(slug) else None


def clear_indexes(home: Home) -> None:
    """Leave no word in any index of ours that the logs no longer have, and no notice."""
    if not os.path.isdir(home.path):
        return
    others.erase_from_all(home.index, [layout.PROJECTS], lambda: None)
    if os.access(home.path, os.W_OK):
        notices.withdraw(home.path)
