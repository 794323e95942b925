"""The layout of Namzu SDK releases up to 43: projects, sessions and memory as JSON files."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from namzu_store import values
from namzu_store.engine import project_log
from namzu_store.engine.project_log import ProjectLog
from namzu_store.engine.scope import Scope
from namzu_store.engine.tenants import Tenant
from namzu_store.format import ids
from namzu_store.format.lineage import Claim
from namzu_store.format.state import Traits
from namzu_store.model import (
    Actor,
    Deliverable,
    Edge,
    ExternalRef,
    KeyDecision,
    Note,
    Problem,
    Summary,
)
from namzu_store.operations import notes
from namzu_store.transfer import lines
from namzu_store.transfer.events import Conversation, Event, Fact, Unit
from namzu_store.transfer.sources import legacy_runs
from namzu_store.transfer.sources.legacy_runs import SESSION_VERSION, versioned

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
    for file in lines.walk(root, problems, ("worktrees",)):
        match file[len(root) + 1 :].split("/"):
            case ["state", "sessions.sqlite"] | ["projects", _, "sessions", _, *_, "history", _]:
                lines.report(problems, file, None, "found and not read: we have no sample of it")
            case ["projects", project, "sessions", session, *rest] if rest:
                sessions[f"{root}/projects/{project}/sessions/{session}"].append(file)
                if rest[-1] == "subsession.json":
                    edge = versioned(file, SESSION_VERSION, problems)
                    edges[lines.text(edge, "childSessionId") or ""] = file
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
    for folder, files in sessions.items():
        edge_file = edges.get(os.path.basename(folder))
        runs = {part for file in files for part in file[len(folder) :].split("/")}
        more = [dumps[run] for run in sorted(runs & dumps.keys())] + (
            [edge_file] if edge_file else []
        )
        units.append(Unit(files + more, ("session", root, folder, edge_file)))
    return units


def group(scope: Scope, changed: list[Unit]) -> list[list[Unit]]:
    return [[unit] for unit in changed]


def read(
    scope: Scope, unit: Unit, problems: list[Problem], dry_run: bool
) -> Iterator[Conversation]:
    kind, root, *more = unit.hint
    with _reporting(unit.files[0], problems):
        if kind == "session":
            yield from _Session(scope, root, more[0], problems).conversations(more[1])
        elif kind == "project":
            _project(scope, unit.files[0], problems, dry_run)
        else:
            _notes(scope, root, more[0], problems, dry_run)


@contextmanager
def _reporting(file: str, problems: list[Problem]) -> Iterator[None]:
    """A file with a field of the wrong kind costs what is in the block."""
    try:
        yield
    except (ValueError, TypeError, AttributeError) as error:
        lines.report(problems, file, None, f"a field is not as expected: {error}")


def _owner(scope: Scope, data: Any) -> Scope:
    name = lines.text(data, "tenantId")
    return Scope(scope.home, Tenant.named(name)) if name and not scope.tenant.id else scope


def _cwd(project: Any, folder: str) -> str:
    return lines.text(project, "rootPath") or f"/legacy/{values.scrub(os.path.basename(folder))}"


def _project_log(scope: Scope, file: str, project: Any) -> ProjectLog:
    return project_log.ensure(_owner(scope, project), _cwd(project, os.path.dirname(file)))


def _project(scope: Scope, file: str, problems: list[Problem], dry_run: bool) -> None:
    project = versioned(file, SESSION_VERSION, problems)
    if project is None or dry_run:
        return
    log, config = _project_log(scope, file, project), project.get("config") or {}
    settings: dict[str, object] = {
        ours: lines.count(config, theirs) for theirs, ours in _LIMITS.items() if theirs in config
    }
    if name := lines.text(project, "name"):
        settings["name"] = name
    if not settings.keys() <= log.settings().keys():
        log.configure(settings | log.settings())


def _notes(
    scope: Scope, root: str, project_files: list[str], problems: list[Problem], dry_run: bool
) -> None:
    """Memory belonged to the whole folder. It goes to that checkout's project, or the oldest."""
    projects = [(file, versioned(file, SESSION_VERSION, []) or {}) for file in project_files]
    file, project = min(
        projects,
        key=lambda p: (p[1].get("rootPath") != os.path.dirname(root), str(p[1].get("createdAt"))),
        default=(f"{root}/project.json", {"rootPath": os.path.dirname(root)}),
    )
    for entry in lines.document(f"{root}/memory/index.json", list[dict[str, Any]], problems) or ():
        name = os.path.basename(lines.text(entry, "id") or "")
        path = f"{root}/memory/content/{name}.json"
        content = versioned(path, 1, problems) or {}
        created = lines.when(entry.get("createdAt"), ids.now())
        note = Note(
            name,
            "",
            lines.text(entry, "title") or name,
            content.get("content", ""),
            created,
            lines.when(entry.get("updatedAt"), created),
            entry.get("summary") or "",
            content.get("format", "text"),
            tuple(entry.get("tags") or ()),
            content.get("metadata") or {},
            entry.get("status", "active"),
        )
        try:
            data = notes.stored(note)
        except ValueError as error:
            lines.report(problems, path, None, error)
            continue
        if not dry_run:
            log = _project_log(scope, file, project)
            if (log.fact("note", name) or {}).get("updated_at", "") < note.updated_at:
                log.put("note", data)


def _actor(data: Any) -> Actor | None:
    for kind, key in (("user", "userId"), ("agent", "agentId"), ("system", "role")):
        if lines.text(data, "kind") == kind and (name := lines.text(data, key)):
            return msgspec.convert({"id": name, "kind": kind}, Actor)
    return None


class _Session:
    def __init__(self, scope: Scope, root: str, folder: str, problems: list[Problem]) -> None:
        self._root, self._folder, self._problems = root, folder, problems
        project_folder = os.path.dirname(os.path.dirname(folder))
        project = versioned(f"{project_folder}/project.json", SESSION_VERSION, [])
        self._data = versioned(f"{folder}/session.json", SESSION_VERSION, problems) or {}
        self._tenant = lines.text(self._data, "tenantId") or lines.text(project, "tenantId")
        self._scope = _owner(scope, {"tenantId": self._tenant})
        self._cwd = _cwd(project, project_folder)
        thread = lines.text(self._data, "topicId") or lines.text(self._data, "threadId")
        self._thread = f"top_{thread[4:]}" if thread and thread.startswith("thd_") else thread

    def _id(self, old: str) -> str:
        return self._scope.tenant.session_id(ExternalRef(PROTOCOL, old))

    def _told(self, name: str, at: str, events: Iterator[Event], edge: Edge | None) -> Conversation:
        return Conversation(
            ref=ExternalRef(PROTOCOL, values.scrub(name)),
            cwd=self._cwd,
            at=at,
            events=events,
            agent="namzu",
            tenant=self._tenant,
            thread=self._thread,
            traits=Traits(claim=Claim(edge) if edge else None),
        )

    def conversations(self, edge_file: str | None) -> Iterator[Conversation]:
        folder, name = self._folder, os.path.basename(self._folder)
        dumps = [f"{folder}/runs/emergency", f"{self._root}/emergency"]
        runs = legacy_runs.runs_in(f"{folder}/runs", dumps, self._problems)
        history = legacy_runs.History(f"{folder}/messages.jsonl", runs, self._problems)
        at = lines.when(self._data.get("createdAt"), history.began or lines.modified(folder))
        events = [*history.events(at), *self._facts(at)]
        yield self._told(name, at, iter(events), self._edge(edge_file, at))
        delegating = [(name, run) for run in runs]
        for parent, run in delegating:
            for child in legacy_runs.runs_in(f"{run.folder}/children", dumps, self._problems):
                edge = Edge(self._id(parent), child.started_at, status="idle")
                told = legacy_runs.History(None, [child], self._problems).events(child.started_at)
                yield self._told(child.id, child.started_at, iter(list(told)), edge)
                delegating.append((child.id, child))

    def _edge(self, file: str | None, at: str) -> Edge | None:
        data = versioned(file, SESSION_VERSION, self._problems) if file else None
        if data is None:
            return None
        fields = {
            "parent_id": self._id(lines.text(data, "parentSessionId") or ""),
            "spawned_at": lines.when(data.get("spawnedAt"), at),
            "kind": data.get("kind"),
            "status": _EDGE_STATUS.get(str(data.get("status")), "idle"),
            "spawned_by": msgspec.to_builtins(_actor(data.get("spawnedBy"))),
            "failure_mode": data.get("failureMode"),
            "completion_mode": data.get("completionMode"),
            "group": data.get("broadcastGroupId"),
        }
        with _reporting(str(file), self._problems):
            return msgspec.convert({key: value for key, value in fields.items() if value}, Edge)
        return None

    def _facts(self, at: str) -> Iterator[Fact]:
        data, updated = self._data, lines.when(self._data.get("updatedAt"), at)
        file = f"{self._folder}/summary.json"
        with _reporting(file, self._problems):
            if summary := versioned(file, SESSION_VERSION, self._problems):
                converted = self._summary(summary, updated)
                yield Fact("summary", converted.at, msgspec.to_builtins(converted))
        with _reporting(f"{self._folder}/session.json", self._problems):
            yield from self._ownership(data, updated)

    def _ownership(self, data: dict[str, Any], updated: str) -> Iterator[Fact]:
        traits = Traits(
            actor=_actor(data.get("currentActor")),
            previous_actors=tuple(filter(None, map(_actor, data.get("previousActors") or ()))),
            owner_version=lines.count(data, "ownerVersion"),
            held=data["status"] if data.get("status") in ("locked", "awaiting_merge") else None,
        )
        if described := msgspec.to_builtins(traits):
            yield Fact("session", updated, described)
        if data.get("status") == "archived":
            yield Fact("archived", updated, {})

    def _summary(self, data: dict[str, Any], otherwise: str) -> Summary:
        at = lines.when(data.get("at"), otherwise)
        decisions = tuple(
            KeyDecision(lines.when(decision.get("at"), at), decision.get("summary", ""))
            for decision in data.get("keyDecisions") or ()
        )
        deliverables = tuple(
            Deliverable(
                _DELIVERED.get(item.get("kind"), item.get("kind")),  # type: ignore[arg-type]
                item.get("path"),
                item.get("contentHash"),
                item.get("sizeBytes"),
                item.get("sessionId") and self._id(item["sessionId"]),
                item.get("messageId"),
                item.get("storageRef"),
            )
            for item in data.get("deliverables") or ()
        )
        outcome = data.get("outcome") or {}
        summary = Summary(
            lines.text(data, "id") or self._id(at),
            outcome.get("status", "succeeded"),
            data.get("agentSummary", ""),
            at,
            outcome.get("verdict"),
            decisions,
            deliverables,
        )
        return msgspec.convert(msgspec.to_builtins(summary), Summary)
