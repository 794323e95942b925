"""python -m tools.load [SECONDS]: writers, a watcher, readers and rebuilds, killed at random."""

import logging
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import namzu_store
from namzu_store import ExternalRef

WRITERS, SESSIONS = 8, 24
ROLES = ["write"] * WRITERS + ["watch", "read", "read", "rebuild"]
_RECORDS_SEEN = Counter()


class DamagedLogError(AssertionError):
    """What writers with no lock cause, as apart from any other way for the check to fail."""


def _ref(number):
    return ExternalRef("load", str(number))


def write(store, rng):
    """Prints what was acknowledged, a line each."""
    with store.get_or_create(_ref(rng.randrange(SESSIONS)), "/load", wait=600) as session:
        for _ in range(rng.randrange(1, 6)):
            message_id = session.add_message(f"word {'filler ' * rng.randrange(200)}")
            os.write(1, f"{session.id} {message_id}\n".encode())
    time.sleep(0.1)


def read(store, rng, floor=_RECORDS_SEEN):
    store.refresh()
    sessions = store.sessions(None)
    assert len(sessions) == SESSIONS and not store.problems()
    for session in sessions:
        assert session.records >= floor[session.id], "an answer went back in time"
        floor[session.id] = session.records
    (sums,) = store.sql("select (select sum(turns) from sessions) - count(*) as gap from turns")
    assert sums["gap"] == 0, "half an answer"
    assert store.search("word", 5) and store.messages(rng.choice(sessions).id, last=3)
    os.write(1, b"read\n")
    time.sleep(0.05)


def rebuild(store, rng):
    store.rebuild()
    os.write(1, b"rebuilt\n")
    time.sleep(2)


def watch(store, rng):
    store.watch().wait()


def _is_a_complaint(record):
    """On a busy machine a rebuild holds the index for long enough that others say so."""
    return not re.search("another process (that )?is writing", record.getMessage())


def _play(role, home, sabotage):
    logging.getLogger("namzu_store").addFilter(_is_a_complaint)
    if sabotage:  # as if there were no lock and no lease
        from namzu_store.log import appender, lease, locks

        locks.try_lock = lambda fd: True
        appender.Appender.take_lease = lambda self, lasting: None
        lease.top = lambda folder: lease.Top()
        # It would take another's append for a torn tail, and fail or cut it before a chain breaks.
        appender.Appender._heal = lambda self, torn: None
    with namzu_store.open(home) as store:
        while True:
            globals()[role](store, random.Random())


def _usage(pid):
    """Resident megabytes and open files, where /proc tells."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") >> 20, len(os.listdir(f"/proc/{pid}/fd"))
    except OSError:
        return 0, 0


def run(folder, seconds, seed=0, sabotage=False):
    home, rng = folder / "home", random.Random(seed)
    with namzu_store.open(home) as store:
        for number in range(SESSIONS):
            with store.get_or_create(_ref(number), "/load") as session:
                session.add_message("word")
    printed, errors = (folder / "printed").open("ab"), (folder / "errors").open("ab")

    def start(role):
        command = [sys.executable, "-m", "tools.load", "play", role, home, "x" * sabotage]
        return subprocess.Popen(
            command, stdout=printed, stderr=errors, cwd=Path(__file__).parents[1]
        )

    # One writer and one reader are never killed, so that a leak would show.
    players, spared = [start(role) for role in ROLES], (0, WRITERS + 1)
    began, kills, usage = time.monotonic(), 0, []
    try:
        while time.monotonic() - began < seconds and not errors.tell() + os.path.getsize(
            errors.name
        ):
            time.sleep(rng.uniform(0.1, 0.9))
            usage.append([_usage(players[number].pid) for number in spared])
            victim = rng.choice([number for number in range(len(ROLES)) if number not in spared])
            players[victim].kill()
            players[victim].wait()
            players[victim], kills = start(ROLES[victim]), kills + 1
    finally:
        for player in players:
            player.kill()
            player.wait()
        printed.close(), errors.close()
    _require_whole_logs(home)  # first: damage makes the players complain too
    assert not (complaint := (folder / "errors").read_text()), complaint[-3000:]
    halves = [usage[: len(usage) // 2], usage[len(usage) // 2 :]]
    peaks = [[max(u[n] for sample in half for u in sample) for half in halves] for n in (0, 1)]
    return {
        "kills": kills,
        **_audit(home, folder / "printed"),
        "peak MB by half": peaks[0],
        "peak files by half": peaks[1],
    }


def _require_whole_logs(home):
    with namzu_store.open(home) as store:
        problems = [problem for problem in store.verify() if problem.kind != "torn_tail"]
    told = "\n".join(f"{p.log_path}:{p.seq}: {p.kind}: {p.detail}" for p in problems)
    if any(problem.kind == "broken_chain" for problem in problems):
        raise DamagedLogError(told)
    assert not problems, told


def _audit(home, printed):
    lines, acknowledged = printed.read_text().splitlines(), defaultdict(set)
    for line in lines:
        if " " in line:
            acknowledged[line[:36]].add(line[37:])
    with namzu_store.open(home) as store:
        for session_id, message_ids in acknowledged.items():
            assert message_ids <= {r.data.get("messageId") for r in store.records(session_id)}
    total = sum(map(len, acknowledged.values()))
    return {"acknowledged": total, "reads": lines.count("read"), "rebuilds": lines.count("rebuilt")}


if __name__ == "__main__":
    if sys.argv[1:2] == ["play"]:
        _play(*sys.argv[2:])
    with tempfile.TemporaryDirectory() as temporary:
        print(run(Path(temporary), float(sys.argv[1]) if sys.argv[1:] else 600))
