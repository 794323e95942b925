"""python -m tools.power_loss [STATES]: cut the power after every step of every operation."""

import random
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import namzu_store
from namzu_store.log import disk
from tools import workload
from tools.recorded_disk import Recorder

# An intent file commits these, so a reader may see a part until the next writer has finished it.
_FINISHED_BY_THE_NEXT_WRITER = (
    "delete",
    "delete an import",
    "delete a child",
    "delete a tenant",
    "retention",
    "move",
)


def _lay_out(top, state):
    shutil.rmtree(top)
    top.mkdir()
    for path, data in state.items():
        (top / path).mkdir() if data is None else (top / path).write_bytes(data)


def _without_copy(seen):
    return {line: n for line, n in seen.items() if not line.startswith(workload.READABLE_COPY)}


def _check(top, name, allowed, after):
    with namzu_store.open(top / "home", durability="process") as store:
        store.sessions()
        if name not in _FINISHED_BY_THE_NEXT_WRITER:
            seen = workload.observe(store, name)
            # A cut inside an adapter's write may leave the readable copy ahead of the old state.
            is_ahead = len(allowed) > 1 and _without_copy(seen) == _without_copy(allowed[0])
            assert seen in allowed or (is_ahead and name == "change a conversation"), seen
            allowed = [seen]
        workload.next_writer(store)
        settled = workload.observe(store, name)
        assert settled in allowed, settled
        kinds = {problem.kind for problem in store.verify()} - {"no_project_file", "torn_tail"}
        assert kinds <= ({"broken_chain"} if name == "repair" else set()), kinds
        if settled == after:
            workload.require_erased(top, name)
        for session in store.sessions(archived=True):
            if session.bundle:
                store.archive.restore(session.id)


def run(top, name, states_a_step, ignoring=(), every=1):
    """Returns how many different states were opened. AssertionError if one is wrong."""
    workload.set_up(top, name)
    with tempfile.TemporaryDirectory() as folder:
        with namzu_store.open(top / "home", f"{folder}/index.sqlite") as store:
            before = workload.observe(store, name)
        recorder = Recorder(top, ignoring)
        with namzu_store.open(top / "home", f"{folder}/index.sqlite") as store:
            with patch.object(disk, "os", recorder):
                workload.OPERATIONS[name][1](store, top)
            store.sync()
            after = workload.observe(store, name)
    assert before != after
    rng, seen, last = random.Random(name), set(), recorder.steps[-1]
    extremes = [lambda choices: choices[0], lambda choices: choices[-1]]
    for number, step in [*enumerate(recorder.steps)][::-every]:
        for choose in [*extremes, *[rng.choice] * states_a_step][:states_a_step]:
            state = step.after_a_cut(choose)
            if (key := hash((step is last, frozenset(state.items())))) not in seen:
                seen.add(key)
                _lay_out(top, state)
                try:
                    # After the last step the call has returned, so nothing may be missing.
                    _check(top, name, [after] if step is last else [before, after], after)
                except (AssertionError, namzu_store.NamzuError, OSError) as error:
                    raise AssertionError(
                        f"{name}, step {number}: {error!r}; {sorted(state)}"
                    ) from error
    return len(seen)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        total = 0
        for operation in sys.argv[2:] or workload.OPERATIONS:
            count = run(
                Path(temporary, "top").resolve(), operation, int(sys.argv[1]) if sys.argv[1:] else 8
            )
            print(f"{operation}: {count} states", flush=True)
            total += count
        print(f"{total} states, all sound")
