"""All that a scope holds, found by a walk of the home and not from the index."""

import re

from namzu_store.engine.finder import Place
from namzu_store.engine.home import Home
from namzu_store.engine.scope import Scope
from namzu_store.log import disk, layout, scan
from namzu_store.log.reader import LogFile


def projects(scope: Scope) -> list[str]:
    """Their slugs. A tenant's say so themselves, and so also when their logs are damaged."""
    slugs = sorted(scan.project_slugs(scope.home.path))
    if not scope.tenant.id:
        return slugs
    ending, _ = layout.slugs("", scope.tenant.id)
    return [slug for slug in slugs if re.search(rf"{ending}(-[0-9a-f]{{8}})?$", slug)]


def logs(scope: Scope) -> list[Place]:
    """Every log, tombstone and log of annotations. A project's log has its slug for an id."""
    home, own = scope.home, set(projects(scope))
    with home.lock.between_moves():
        names = sorted(filter(layout.is_chained, scan.whole_home(home.path).files))
    places = (place_of(home, f"{home.path}/{name}") for name in names)
    return [place for place in places if _belongs(scope, place, place.slug in own)]


def place_of(home: Home, path: str) -> Place:
    slug = layout.slug_of(home.relative(path))
    return Place(layout.session_id_of(path) or layout.annotated_id(path) or slug, path, slug)


def _belongs(scope: Scope, place: Place, is_in_own_project: bool) -> bool:
    if scope.tenant.id and place.id != place.slug:
        with disk.unless_unreadable(), LogFile(place.path) as log:
            if start := log.start():
                return str(start.tenant_id).lower() == scope.tenant.id
    return is_in_own_project
