"""The layout of Namzu SDK releases up to 43: projects, sessions and memory as JSON files."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.dialects import foreign, times
from namzu_store.format import ids
from namzu_store.model import (
    Actor,
    Deliverable,
    ExternalRef,
    KeyDecision,
    Note,
    Problem,
    Summary,
)
from namzu_store.transfer.importers import files, legacy_runs
from namzu_store.transfer.importers.events import (
    Archived,
    Event,
    Found,
    Ownership,
    Parent,
    ProjectNote,
    ProjectSettings,
    SourceSession,
    Summarized,
)
from namzu_store.transfer.importers.legacy_runs import SESSION_VERSION, versioned
from namzu_store.transfer.importers.source import EarlierImports, Source, Unit

PROTOCOL = "legacy"
_LIMITS = {
    "maxDelegationDepth": "max_depth",
    "maxDelegationWidth": "max_width",
    "maxInterventionDepth": "max_intervention_depth",
}
_EDGE_STATUS = {
    "pending": "pending",
    "active": "active",
    "failed": "failed",
    "archived": "archived",
}
_DELIVERED = {"session_summary": "summary", "artifact_blob": "blob"}


def default_path() -> str:
    return ".namzu" if os.path.isdir(".namzu") else os.environ.get("NAMZU_HOME") or "~/.namzu"


def find(path: str, problems: list[Problem]) -> list[Unit]:
    root = f"{path}/.namzu" if os.path.isdir(f"{path}/.namzu") else path
    sessions: defaultdict[str, list[str]] = defaultdict(list)
    edges: dict[str, str] = {}
    projects, memory, dumps = [], [], {}
    for file in files.walk(root, problems, ("worktrees",)):
        match file[len(root) + 1 :].split("/"):
            case ["state", "sessions.sqlite"] | ["projects", _, "sessions", _, *_, "history", _]:
                files.report(problems, file, None, "found and not read: we have no sample of it")
            case ["projects", project, "sessions", session, *rest] if rest:
                sessions[f"{root}/projects/{project}/sessions/{session}"].append(file)
                if rest[-1] == "subsession.json":
                    edge = versioned(file, SESSION_VERSION, problems)
                    edges[foreign.text(edge, "childSessionId") or ""] = file
            case ["projects", project, "project.json"] if project.startswith("prj_") or ids.is_uuid(
                project
            ):
                projects.append(file)
            case ["memory", *_]:
                memory.append(file)
            case ["emergency", name]:
                dumps[name.removesuffix(".json")] = file
    units = [Unit([file], ("project", root)) for file in projects]
    if memory:
        units.append(Unit(memory, ("memory", root, projects)))
    for folder, paths in sessions.items():
        edge_file = edges.get(os.path.basename(folder))
        runs = {part for file in paths for part in file[len(folder) :].split("/")}
        more = [dumps[run] for run in sorted(runs & dumps.keys())] + (
            [edge_file] if edge_file else []
        )
        units.append(Unit(paths + more, ("session", root, folder, edge_file)))
    return units


def read(unit: Unit, problems: list[Problem], earlier: EarlierImports) -> Iterator[Found]:
    kind, root, *more = unit.hint
    with _reporting(unit.files[0], problems):
        if kind == "session":
            yield from _SessionFolder(root, more[0], problems).sessions(more[1])
        elif kind == "project":
            yield from _project(unit.files[0], problems)
        else:
            yield from _notes(root, more[0], problems)


SOURCE = Source(default_path, find, read)


@contextmanager
def _reporting(file: str, problems: list[Problem]) -> Iterator[None]:
    """A file with a field of the wrong kind costs what is in the block."""
    try:
        yield
    except (ValueError, TypeError, AttributeError) as error:
        files.report(problems, file, None, f"a field is not as expected: {error}")


def _cwd(project: Any, folder: str) -> str:
    return foreign.text(project, "rootPath") or f"/legacy/{values.scrub(os.path.basename(folder))}"


def _project(file: str, problems: list[Problem]) -> Iterator[ProjectSettings]:
    project = versioned(file, SESSION_VERSION, problems)
    if project is None:
        return
    config = project.get("config") or {}
    settings: dict[str, object] = {
        ours: foreign.count(config, theirs) for theirs, ours in _LIMITS.items() if theirs in config
    }
    if name := foreign.text(project, "name"):
        settings["name"] = name
    yield ProjectSettings(
        _cwd(project, os.path.dirname(file)), foreign.text(project, "tenantId"), settings
    )


def _notes(root: str, project_files: list[str], problems: list[Problem]) -> Iterator[ProjectNote]:
    """Memory belonged to the whole folder. It goes to that checkout's project, or the oldest."""
    projects = [(file, versioned(file, SESSION_VERSION, []) or {}) for file in project_files]
    file, project = min(
        projects,
        key=lambda p: (p[1].get("rootPath") != os.path.dirname(root), str(p[1].get("createdAt"))),
        default=(f"{root}/project.json", {"rootPath": os.path.dirname(root)}),
    )
    cwd, tenant = _cwd(project, os.path.dirname(file)), foreign.text(project, "tenantId")
    for entry in files.document(f"{root}/memory/index.json", list[dict[str, Any]], problems) or ():
        name = os.path.basename(foreign.text(entry, "id") or "")
        path = f"{root}/memory/content/{name}.json"
        content = versioned(path, 1, problems) or {}
        created = times.when(entry.get("createdAt"), ids.now())
        note = Note(
            name,
            "",
            foreign.text(entry, "title") or name,
            content.get("content", ""),
            created,
            times.when(entry.get("updatedAt"), created),
            entry.get("summary") or "",
            content.get("format", "text"),
            tuple(entry.get("tags") or ()),
            content.get("metadata") or {},
            entry.get("status", "active"),
        )
        yield ProjectNote(cwd, tenant, note, path)


def _actor(data: Any) -> Actor | None:
    for kind, key in (("user", "userId"), ("agent", "agentId"), ("system", "role")):
        if foreign.text(data, "kind") == kind and (name := foreign.text(data, key)):
            return msgspec.convert({"id": name, "kind": kind}, Actor)
    return None


class _SessionFolder:
    def __init__(self, root: str, folder: str, problems: list[Problem]) -> None:
        self._root, self._folder, self._problems = root, folder, problems
        project_folder = os.path.dirname(os.path.dirname(folder))
        project = versioned(f"{project_folder}/project.json", SESSION_VERSION, [])
        self._data = versioned(f"{folder}/session.json", SESSION_VERSION, problems) or {}
        self._tenant = foreign.text(self._data, "tenantId") or foreign.text(project, "tenantId")
        self._cwd = _cwd(project, project_folder)
        thread = foreign.text(self._data, "topicId") or foreign.text(self._data, "threadId")
        self._thread = f"top_{thread[4:]}" if thread and thread.startswith("thd_") else thread

    def _session(
        self, name: str, at: str, events: list[Event], parent: Parent | None
    ) -> SourceSession:
        return SourceSession(
            ref=ExternalRef(PROTOCOL, values.scrub(name)),
            cwd=self._cwd,
            at=at,
            events=lambda: events,
            agent="namzu",
            tenant=self._tenant,
            thread=self._thread,
            parent=parent,
        )

    def sessions(self, edge_file: str | None) -> Iterator[SourceSession]:
        folder, name = self._folder, os.path.basename(self._folder)
        dumps = [f"{folder}/runs/emergency", f"{self._root}/emergency"]
        runs = legacy_runs.runs_in(f"{folder}/runs", dumps, self._problems)
        history = legacy_runs.History(f"{folder}/messages.jsonl", runs, self._problems)
        at = times.when(self._data.get("createdAt"), history.began or files.modified(folder))
        events = [*history.events(at), *self._facts(at)]
        yield self._session(name, at, events, self._parent(edge_file, at))
        delegating = [(name, run) for run in runs]
        for above, run in delegating:
            for child in legacy_runs.runs_in(f"{run.folder}/children", dumps, self._problems):
                parent = Parent(ExternalRef(PROTOCOL, above), child.started_at)
                history = legacy_runs.History(None, [child], self._problems)
                events = list(history.events(child.started_at))
                yield self._session(child.id, child.started_at, events, parent)
                delegating.append((child.id, child))

    def _parent(self, file: str | None, at: str) -> Parent | None:
        data = versioned(file, SESSION_VERSION, self._problems) if file else None
        if data is None:
            return None
        fields = {
            "ref": ExternalRef(PROTOCOL, foreign.text(data, "parentSessionId") or ""),
            "spawned_at": times.when(data.get("spawnedAt"), at),
            "kind": data.get("kind"),
            "status": _EDGE_STATUS.get(str(data.get("status")), "idle"),
            "spawned_by": msgspec.to_builtins(_actor(data.get("spawnedBy"))),
            "failure_mode": data.get("failureMode"),
            "completion_mode": data.get("completionMode"),
            "group": data.get("broadcastGroupId"),
        }
        with _reporting(str(file), self._problems):
            return msgspec.convert({key: value for key, value in fields.items() if value}, Parent)
        return None

    def _facts(self, at: str) -> Iterator[Event]:
        data, updated = self._data, times.when(self._data.get("updatedAt"), at)
        file = f"{self._folder}/summary.json"
        with _reporting(file, self._problems):
            if summary := versioned(file, SESSION_VERSION, self._problems):
                yield Summarized(self._summary(summary, updated))
        with _reporting(f"{self._folder}/session.json", self._problems):
            yield from self._ownership(data, updated)

    def _ownership(self, data: dict[str, Any], updated: str) -> Iterator[Event]:
        yield Ownership(
            updated,
            _actor(data.get("currentActor")),
            tuple(filter(None, map(_actor, data.get("previousActors") or ()))),
            foreign.count(data, "ownerVersion"),
            data["status"] if data.get("status") in ("locked", "awaiting_merge") else None,
        )
        if data.get("status") == "archived":
            yield Archived(updated)

    def _summary(self, data: dict[str, Any], otherwise: str) -> Summary:
        at = times.when(data.get("at"), otherwise)
        decisions = tuple(
            KeyDecision(times.when(decision.get("at"), at), decision.get("summary", ""))
            for decision in data.get("keyDecisions") or ()
        )
        deliverables = tuple(
            Deliverable(
                _DELIVERED.get(item.get("kind"), item.get("kind")),  # type: ignore[arg-type]
                item.get("path"),
                item.get("contentHash"),
                item.get("sizeBytes"),
                item.get("sessionId") and str(item["sessionId"]),
                item.get("messageId"),
                item.get("storageRef"),
            )
            for item in data.get("deliverables") or ()
        )
        outcome = data.get("outcome") or {}
        summary = Summary(
            foreign.text(data, "id") or "",
            outcome.get("status", "succeeded"),
            data.get("agentSummary", ""),
            at,
            outcome.get("verdict"),
            decisions,
            deliverables,
        )
        return msgspec.convert(msgspec.to_builtins(summary), Summary)
