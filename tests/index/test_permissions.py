"""Indexing a home that cannot all be read or written."""

import os

import pytest

from tests.logs import Log


def as_nobody(home, code):
    """Root can read and write anything, so the program gives that up once it has loaded."""
    from tests.support import output, python

    load = "import encodings.utf_8_sig\n"
    load += "import namzu_store.index.build.sync, namzu_store.index.query.sql, namzu_store.index.tables as d\n"
    load += "text = d.schema(); d.schema = lambda: text\n"
    load += "os.getuid() or os.setuid(65534)\nstore = namzu_store.open(sys.argv[1])\n"
    return output(python(load + code, home))


@pytest.fixture
def open_home(monkeypatch):
    import tempfile

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        monkeypatch.setenv("XDG_CACHE_HOME", f"{folder}/cache")
        yield f"{folder}/home"


def test_unreadable_files_are_problems_and_a_read_only_home_is_indexed(open_home):
    good, bad, undescribed = Log(open_home), Log(open_home), Log(open_home, "q")
    (undescribed.folder / "project.json").unlink()
    bad.path.chmod(0)
    os.chmod(open_home, 0o555)
    code = "print(sorted(p.kind for p in store.sync().problems), sorted(s.id for s in store.sessions()))"
    assert (
        as_nobody(open_home, code)
        == f"{['no_project_file', 'unreadable']} {sorted([good.id, undescribed.id])}"
    )
    assert os.listdir(open_home) == ["projects"]
    os.chmod(open_home, 0o755)
