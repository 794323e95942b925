"""Users' own workspace drivers."""

import os
import threading

from namzu_store import ExternalRef, Workspace, WorkspaceSpec, WorkspaceState
from tests.support import chat


class MeddlingDriver:
    """Each of its steps ends only once another thread has changed the home's structure."""

    def __init__(self, store):
        self._store, self.steps = store, []

    def _meddle(self, step):
        def change():
            self._store.delete(chat(self._store, ref=ExternalRef("other", step)))
            self.steps.append(step)

        thread = threading.Thread(target=change, daemon=True)
        thread.start()
        thread.join(20)
        assert not thread.is_alive(), f"{step} runs under the home's lock"

    def plan(self, request):
        self._meddle("plan")
        return Workspace("slow", f"{request.folder}/{request.label}")

    def create(self, workspace):
        self._meddle("create")

    def inspect(self, workspace):
        self._meddle("inspect")
        return WorkspaceState(False)

    def dispose(self, workspace):
        self._meddle("dispose")


def test_a_workspace_driver_holds_up_no_other_writer(store, tmp_path):
    driver, spec = MeddlingDriver(store), WorkspaceSpec("slow")
    store.register_workspace_driver("slow", driver)
    with store.create_session("/work", ref=ExternalRef("web", "1"), workspace=spec) as session:
        (child := session.spawn("child", workspace=spec)).close()
    store.delegation.handoff(session.id, "next", expected_version=0, workspace=spec)
    store.archive.put(child.id, tmp_path / "cold")
    store.delete(session.id, subtree=True)
    assert (driver.steps.count("create"), driver.steps.count("dispose")) == (3, 4)


def test_a_driver_can_be_registered(store, tmp_path):
    class Folders:
        def plan(self, request):
            return Workspace("folder", str(tmp_path / request.label))

        def create(self, workspace):
            os.mkdir(workspace.path)

        def inspect(self, workspace):
            return WorkspaceState(os.path.isdir(workspace.path))

        def dispose(self, workspace):
            os.rmdir(workspace.path)

    store.register_workspace_driver("folder", Folders())
    id = chat(store, workspace=WorkspaceSpec("folder"))
    assert (tmp_path / id).is_dir() and store.delete(id) and not (tmp_path / id).exists()
