"""Which questions see another program's writes before a sync."""

from tests.logs import Log


def test_lists_wait_for_a_sync_but_a_question_about_a_session_does_not(home, reader):
    parent = Log(home)
    assert len(reader.sessions()) == 1
    other, child = Log(home), Log(home, parent=parent)
    parent.start("go")
    parent.add("child_session_spawned", childSessionId=child.id)
    assert len(reader.sessions()) == 1
    assert [s.id for s in reader.children(parent.id)] == [child.id]
    assert reader.get(other.id).id == other.id
    other.path.unlink()
    assert reader.get(other.id) is None
