"""A project's folder and its `project.json`."""

import os

import msgspec

from namzu_store import values
from namzu_store.errors import DamagedDataError
from namzu_store.format import ids
from namzu_store.log import disk, layout


class ProjectFile(msgspec.Struct, rename="camel", frozen=True, kw_only=True):
    v: int = 1
    kind: str = "project"
    project_id: str
    cwd: str
    slug: str = ""
    created_at: str = ""


def read(home: str, slug: str) -> ProjectFile | None:
    path = f"{layout.project_folder(home, slug)}/{layout.PROJECT_FILE}"
    try:
        found = msgspec.json.decode(disk.read(path, 1 << 20).decode("utf-8-sig"), type=ProjectFile)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, RecursionError) as error:
        disk.raise_if_passing(error)
        raise DamagedDataError(
            f"{path} cannot be read ({error}); remove it and the next writer makes a new one",
            path=path,
        ) from None
    return msgspec.structs.replace(found, slug=slug)


def find(home: str, cwd: str, tenant_id: str | None) -> ProjectFile | None:
    found = (read(home, slug) for slug in layout.slugs(cwd, tenant_id))
    return next((project for project in found if project and project.cwd == cwd), None)


def make(home: str, cwd: str, tenant_id: str | None, project_id: str | None = None) -> ProjectFile:
    """Of racing creators one wins, and the rest adopt its id."""
    for slug in layout.slugs(cwd, tenant_id):
        folder = layout.project_folder(home, slug)
        if read(home, slug) is None:
            new = ProjectFile(
                project_id=project_id or ids.new_id(), cwd=cwd, slug=slug, created_at=ids.now()
            )
            disk.make_folders(folder, levels=2)
            disk.publish(os.path.join(folder, layout.PROJECT_FILE), [values.dumps(new)])
        if (project := read(home, slug)) and project.cwd == cwd:
            return project
    raise DamagedDataError(f"{folder} belongs to another working directory than {cwd}", path=folder)
