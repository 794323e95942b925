"""A session's scratch folder."""

import os

import pytest

from namzu_store import WorkspaceError
from tests.support import chat


def test_the_scratch_folder_is_private(store, tmp_path):
    id, top = chat(store), tmp_path / "TMPDIR" / f"namzu-{os.getuid()}"
    assert store.workspaces.scratch(id) == top / "-work" / id / "scratchpad"
    top.chmod(0o755)
    with pytest.raises(WorkspaceError, match="open to others"):
        store.workspaces.scratch(id)
    top.rename(tmp_path / "real").chmod(0o700)
    top.symlink_to(tmp_path / "real")
    with pytest.raises(WorkspaceError, match="link"):
        store.workspaces.scratch(id)
