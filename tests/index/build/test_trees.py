"""Trees of sessions: incomplete, circular, deep and wide."""

import pytest

from tests.logs import Log, new_id, usage
from tests.support import kinds, run


def test_orphans_and_missing_children_are_listed_and_counted(home, reader):
    parent = Log(home)
    child = Log(home, parent=parent).turn("child")
    parent.start("go")
    lost = new_id()
    parent.add("child_session_spawned", childSessionId=lost).add(
        "child_session_spawned", childSessionId=new_id()
    )
    for ended in (lost, child.id):
        parent.add("child_session_ended", childSessionId=ended, status="completed", **usage(500))
    parent.end()
    assert reader.tree(parent.id)[0].total_tokens == 10 + 10 + 500
    parent.path.unlink()
    reader.sync()
    assert [(s.id, s.parent_id, s.depth) for s in reader.sessions()] == [(child.id, parent.id, 1)]
    assert [s.id for s in reader.ancestry(child.id)] == [child.id]


def test_logs_that_name_each_other_as_parent_end_no_query_in_a_loop(home, reader):
    first, second, own = sorted(new_id() for _ in range(3))
    for id, parent in ((second, first), (first, second), (own, own)):
        Log(home, id=id, parent=parent)
    assert {s.id for s in reader.sessions()} == {first, own}
    assert [s.id for s in reader.ancestry(second)] == [first, second]
    assert [node.session.id for node in reader.tree(first)] == [first, second]
    assert kinds(reader) == [("cycle", None)] * 2
    assert sorted(reader.delete(first, subtree=True)) == [first, second]


@pytest.mark.slow
def test_deep_and_wide_trees(home, reader):
    nested = top = Log(home)
    for _ in range(64):
        nested = Log(home, parent=nested)
    linked = top.id
    for _ in range(1200):
        linked = Log(home, parent=linked).id
    for _ in range(10_000):
        Log(home, parent=top)
    assert (reader.get(nested.id).depth, len(reader.ancestry(linked))) == (64, 1201)
    assert len(reader.children(top.id)) == 10_002
    assert len(run(home, "tree", top.id).stdout.splitlines()) == 1 + 1 + 64 + 1200 + 10_000
