"""Deleted text leaves the index."""

from tests.support import chat, on_disk, python


def test_deleted_text_leaves_the_home_while_another_program_reads_the_index(store, home):
    kept, id = chat(store, "kept"), chat(store, "zebrafish")
    store.sync()
    code = """
import apsw
db = apsw.Connection(store.index_path); db.execute("begin")
print(db.execute("select count(*) from sessions").get); input()
print(db.execute("select count(*) from sessions").get); db.close()
"""
    other = python(code, home, stdin=-1)
    assert other.stdout.readline() == "2\n"
    store.delete(id)
    assert on_disk(home, "zebrafish") == []
    assert other.communicate("\n")[0] == "2\n"
    assert store.sync().files_read == 0 and [s.id for s in store.sessions()] == [kept]
