"""Linking and unlinking sessions."""

from namzu_store import Actor
from tests.support import chat


def test_links(store, refuses):
    a, b, c, d = (chat(store) for _ in range(4))
    store.delegation.link(b, c)
    store.delegation.link(a, b, description="late", spawned_by="ops", failure_mode="fail_fast")
    assert (store.get(c).root_id, store.get(c).depth) == (a, 2)
    refuses("has_parent", store.delegation.link, d, c)
    refuses("cycle", store.delegation.link, c, a)
    refuses("cycle", store.delegation.link, d, d)
    store.projects.configure("/work", max_depth=2)
    refuses("depth", store.delegation.link, d, a)
    edge = store.delegation.update(b, status="failed", completion_mode="merge_back")
    assert edge == store.get(b).edge
    assert (edge.status, edge.failure_mode, edge.spawned_by) == (
        "failed",
        "fail_fast",
        Actor("ops"),
    )
    store.delegation.unlink(b)
    assert (store.get(c).root_id, store.children(a)) == (b, [])
    refuses("no_parent", store.delegation.unlink, b)
    store.delegation.link(a, b)
    assert store.get(b).edge.status == "idle"
