"""Every file name in a home comes from here."""

import os
import re

from namzu_store.errors import InvalidInputError
from namzu_store.format.ids import UUID_PATTERN, is_uuid

SDK_IDENTITY = "identity.json"
SDK_SETTINGS = "config.yaml"
SDK_LAST_SWEEP = ".last-cleanup"
PROJECTS = "projects"
SUBAGENTS = "subagents"
SPILLS = "tool-results"
WORKTREES = "worktrees"
OURS = "store"
PROJECT_FILE = "project.json"
PROJECT_LOG = f"{OURS}/project.jsonl"
SPAWN_INTENT = "births.json"
LOG = ".jsonl"
TOMBSTONE = ".tombstone"
ANNOTATIONS = ".annotations"
BUNDLE = ".tar.gz"
INDEX = "index.sqlite"
INDEX_BESIDE_SDK = "index.store.sqlite"
INDEX_FILE = "index.sqlite.data"
SHELTER = f".{SUBAGENTS}"

match_session_entry = re.compile(
    rf"{UUID_PATTERN}(?:(\.jsonl|\.tombstone)|(\{ANNOTATIONS})|\{SHELTER})?"
).fullmatch
"""Matches a session's log or tombstone (group 1 is the ending), its annotations (group 2), its
folder, or its shelter."""


def find_home(given: str | os.PathLike[str] | None) -> str:
    return os.path.realpath(os.path.expanduser(given or os.environ.get("NAMZU_HOME") or "~/.namzu"))


def cache_index(home: str) -> str:
    """Where the index of a read-only home goes."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return f"{cache}/namzu-store/{_digest(home, 16)}.sqlite"


def _digest(text: str, length: int = 8) -> str:
    from hashlib import sha256  # loading OpenSSL is a sixth of the start-up of `ls`

    return sha256(os.fsencode(text)).hexdigest()[:length]


def slugs(cwd: str, tenant_id: str | None = None) -> tuple[str, str]:
    """A working directory's folder name, and the one to use if another directory has that."""
    slug = re.sub(r"[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", cwd)
    if len(slug) > 200:
        slug = f"{slug[:191]}-{_digest(cwd)}"
    if tenant_id:
        slug += f"-t{_digest(tenant_id, 16)}"
    return slug, f"{slug}-{_digest(cwd)}"


def is_legacy_project(name: str) -> bool:
    return name.startswith("prj_") or is_uuid(name)


def segment(name: str, what: str) -> str:
    """A caller's name that is safe as one part of a path."""
    fits = isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", name)
    if not fits or ".." in name:
        raise InvalidInputError(
            f"{what} {name!r:.60} must be 1 to 128 letters, digits, '.', '_' or '-', "
            "start with a letter or digit, and hold no '..'"
        )
    return name


def project_folder(home: str, slug: str) -> str:
    return f"{home}/{PROJECTS}/{slug}"


def root_log(home: str, slug: str, session_id: str) -> str:
    return f"{project_folder(home, slug)}/{session_id}{LOG}"


def project_log(home: str, slug: str) -> str:
    return f"{project_folder(home, slug)}/{PROJECT_LOG}"


def relative(home: str, path: str) -> str:
    return path[len(home) + 1 :]


def slug_of(relative_path: str) -> str:
    return relative_path.split("/", 2)[1]


def session_folder(log: str) -> str:
    return log[: log.rindex(".")]


def session_id_of(log: str) -> str | None:
    """The id that a log's name gives it. The project log has none."""
    name = log[log.rfind("/") + 1 :]
    found = match_session_entry(name)
    return name[:36].lower() if found and found[1] else None


def is_log_name(name: str) -> bool:
    """Whether a session's log or tombstone can stand at this name in a bundle."""
    folders = name.split("/")[2:-1]
    nested = len(folders) % 2 == 0 and set(folders[1::2]) <= {SUBAGENTS}
    in_sessions = all(match_session_entry(folder) for folder in folders[::2])
    return name.startswith(f"{PROJECTS}/") and nested and in_sessions and bool(session_id_of(name))


def is_of_a_session(entry: str) -> bool:
    """Of a name in a project's folder."""
    return match_session_entry(entry.removesuffix(".meta.json")) is not None


def tombstone_of(log: str) -> str:
    return session_folder(log) + TOMBSTONE


def log_of(tombstone: str) -> str:
    return session_folder(tombstone) + LOG


def is_chained(path: str) -> bool:
    return path.endswith((LOG, TOMBSTONE, ANNOTATIONS))


def annotations_of(log: str) -> str:
    """Beside the log, where a walk and a watcher look anyway, and where cold storage leaves it."""
    return session_folder(log) + ANNOTATIONS


def annotated_id(path: str) -> str | None:
    """The session whose annotations a file holds, if it is such a file."""
    return session_id_of(log_of(path)) if path.endswith(ANNOTATIONS) else None


def child_in_folder(child_id: str) -> str:
    return f"{SUBAGENTS}/{child_id}{LOG}"


def child_log(parent_log: str, child_id: str) -> str:
    return f"{session_folder(parent_log)}/{child_in_folder(child_id)}"


def children_folder(log: str) -> str:
    return f"{session_folder(log)}/{SUBAGENTS}"


def shelter(log: str) -> str:
    """Where a root's children live while it has no log."""
    return session_folder(log) + SHELTER


def unsheltered(path: str) -> str:
    """The path that a file has while its root has a log."""
    return re.sub(rf"({UUID_PATTERN})\{SHELTER}/", rf"\1/{SUBAGENTS}/", path, count=1)


def near(log: str, session_id: str) -> list[str]:
    """Where a relative of a session is likely to be, for a path relative to the home."""
    parts = log.split("/")
    parent = parts[:-2] if parts[-2] == SUBAGENTS else [*parts[:-2], parts[-2][:36]]
    above = ["/".join(parent) + LOG] if len(parts) > 3 else []
    below = [child_log(log, session_id), f"{shelter(log)}/{session_id}{LOG}"]
    return [*above, *below, f"{PROJECTS}/{parts[1]}/{session_id}{LOG}"]


def child_meta(child: str) -> str:
    return f"{session_folder(child)}.meta.json"


def checkpoint_in_folder(checkpoint_id: str) -> str:
    return f"checkpoints/{segment(checkpoint_id, 'a checkpoint id')}.json"


def spill_in_folder(key: str) -> str:
    return f"{SPILLS}/{_digest(key, 64)}.txt"


def lease_file(folder: str, fence: int) -> str:
    return f"{folder}/lease.{fence}.json"


def lease_copy(folder: str) -> str:
    return f"{folder}/lease.json"


def kept_aside(log: str, why: str, stamp: str) -> str:
    """For bytes that were cut from a log or replaced by a repair."""
    return f"{session_folder(log)}/{OURS}/{why}-{stamp}"


def is_kept_aside(path: str) -> bool:
    return re.search(rf"/{OURS}/(torn|damaged)-[^/]*$", path) is not None


def is_disposable(path: str) -> bool:
    """A bookmark, a hint, or what has a private name: nothing is lost with it."""
    folder, name = os.path.split(path)
    is_private = name.startswith(".tmp-") or re.search(r"(^|/)\.tmp-[0-9a-f]{16}(/|$)", folder)
    return (
        bool(is_private)
        or path.endswith(f"/{OURS}/bookmark")
        or folder.lstrip("/") == f"{OURS}/places"
    )


def successor(path: str) -> str:
    """Where a file's new version waits. A log's is among its side files, and goes with them."""
    folder, name = os.path.split(path)
    return f"{session_folder(path) if is_chained(name) else folder}/.tmp-next-{name}"


def bundle(folder: str, session_id: str, unique: str) -> str:
    return f"{folder}/{session_id}-{unique[-8:]}{BUNDLE}"


def ending_hint(log: str) -> str:
    return f"{session_folder(log)}/{OURS}/ending.json"


def bookmark(log: str) -> str:
    return f"{session_folder(log)}/{OURS}/bookmark"


def place_hint(home: str, key: str) -> str:
    return f"{home}/{OURS}/places/{key}"


def notices(home: str) -> str:
    return f"{home}/{OURS}/notices"


def disposals(home: str) -> str:
    """Holds lists of deleted sessions' workspaces until they are disposed of."""
    return f"{home}/{OURS}/disposals"


def spawn_intent(parent_log: str) -> str:
    return f"{session_folder(parent_log)}/{SPAWN_INTENT}"


def settings(home: str) -> str:
    return f"{home}/{OURS}/settings.toml"


def deletion_mark(home: str, session_id: str) -> str:
    return f"{home}/{OURS}/deleted/{_digest(session_id, 32)}"


def redactions(home: str, tenant_id: str | None) -> str:
    return f"{home}/{OURS}/redacted-{tenant_id or 'owner'}.json"


def cold_bundle_name(session_id: str) -> str:
    """Where a backup has a cold session's bundle, and so the home that it was imported into."""
    return f"{OURS}/cold/{session_id}{BUNDLE}"


def is_lasting(name: str) -> bool:
    """Whether a file outside `projects/` holds what the logs cannot tell, and so is backed up."""
    ours = r"settings\.toml|deleted/[0-9a-f]+|(sources|redacted)-[\w-]+\.json"
    return name == SDK_IDENTITY or re.fullmatch(rf"{OURS}/({ours})", name) is not None


def home_intent(home: str) -> str:
    return f"{home}/{OURS}/intent.json"


def import_cache(home: str, source: str) -> str:
    return f"{home}/{OURS}/imported-{source}.json"


def remembered_sources(home: str, tenant_id: str | None) -> str:
    return f"{home}/{OURS}/sources-{tenant_id or 'owner'}.json"


def watch_folder(index: str) -> str:
    """Holds the watcher's lock and the markers that commands leave for it."""
    return os.path.join(os.path.dirname(index), "." + os.path.basename(index) + "-watch")
