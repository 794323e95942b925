import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import namzu_store

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = Path(os.environ.get("NAMZU_SAMPLES") or ROOT.parent / "shared" / "data")
CLI = [sys.executable, "-c", "from namzu_store.cli.main import main; main()"]
TABLES = [
    "sessions", "turns", "tool_calls", "external_refs", "problems", "tags", "edges", "handoffs",
    "summaries", "workspaces", "checkpoints", "decisions", "projects", "threads", "notes",
    "usage", "touched_files", "annotations",
]  # fmt: skip
NASTY = '</pre><script>alert(1)</script><img src=x onerror="x"> ``` # [a](b) &amp;'
BIG = "x" * (5 << 20)


def sample(name, to):
    """A copy of files that other programs wrote. They are not part of the repository."""
    if not (SAMPLES / name).exists():
        pytest.skip(f"no {name} among the samples; see NAMZU_SAMPLES in docs/contributing.md")
    shutil.copytree(SAMPLES / name, to, copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(to):
        os.chmod(folder, 0o700)
    return Path(to)


def run(home, *arguments, code=0, **options):
    command = [*CLI, "--home", str(home), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def python(code, *arguments, **options):
    """Starts a program that has `store` open on the home given first."""
    start = "import os, sys, time, namzu_store\nstore = namzu_store.open(sys.argv[1])\n"
    command = [sys.executable, "-u", "-c", start + code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def output(process):
    printed, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return printed.strip()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def plain_sqlite(index, query):
    """Through the stock shell or another interpreter: never this process, which has apsw's locks."""
    code = "import sqlite3, sys; [print(*row, sep='|') for row in sqlite3.connect(sys.argv[1], timeout=5).execute(sys.argv[2])]"
    shell = shutil.which("sqlite3")
    command = [shell, "-cmd", ".timeout 5000"] if shell else [sys.executable, "-c", code]
    return subprocess.run(
        [*command, str(index), query], capture_output=True, text=True
    ).stdout.strip()


def make_sdk_index(path):
    with sqlite3.connect(path) as db:
        db.executescript("pragma user_version = 1; create table sessions (id text)")
    db.close()


def answers(store, words=()):
    found = {table: sorted(store.sql(f"select * from {table}"), key=repr) for table in TABLES}
    found["stats"] = [store.stats(by) for by in ("day", "model", "branch")]
    found["listed"] = store.sessions(None)
    return found | {word: store.search(word, None) for word in words}


def rebuilt_answers(home, words=()):
    with (
        tempfile.TemporaryDirectory() as folder,
        namzu_store.open(home, f"{folder}/i.sqlite") as fresh,
    ):
        fresh.rebuild()
        return answers(fresh, words)


def files_of(home):
    """Everything in a home but the index and the notices that keep it fresh."""
    top, derived = Path(home), re.compile(r"index\.|^store/notices|^store$")
    paths = [path for path in top.rglob("*") if not derived.search(str(path.relative_to(top)))]
    return {str(path): path.is_file() and path.read_bytes() for path in paths}


def on_disk(home, text):
    """Read by another process: closing the index here would drop this one's locks."""
    return subprocess.run(
        ["grep", "-rla", text, home], capture_output=True, text=True
    ).stdout.split()


def say(content, **more):
    return {"role": "assistant", "content": content, **more}


def contents(messages):
    return [message["content"] for message in messages]


def chat(store, prompt="hello", cwd="/work", **options):
    with store.create_session(cwd, **options) as session, session.turn(prompt, model="m") as turn:
        turn.add_message(say("hi"))
        turn.add_usage(prompt_tokens=10, cost=0.5)
    return session.id


def kinds(store):
    return [(problem.kind, problem.seq) for problem in store.sync().problems]


def shown(store, id):
    return [(entry.kind, entry.text) for entry in store.transcript(id)]


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def branches(repository):
    return git(repository, "branch", "--list", "namzu/*", "--format=%(refname:short)").split()
