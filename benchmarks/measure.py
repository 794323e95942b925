"""Timing, and the rows of the table."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from namzu_store.engine import contexts, saved
from namzu_store.log import reader

CLI = str(Path(sys.executable).with_name("namzu-index"))


@dataclass
class Row:
    """The target is the most that `ours / theirs` may be. With no `theirs`, it was not run."""

    work: str
    beside: str
    ours: float
    theirs: float | None
    target: float | None = None
    unit: str = "s"

    @property
    def ratio(self):
        return self.ours / self.theirs

    @property
    def verdict(self):
        if self.theirs is None:
            return "not run"
        return "" if self.target is None else "met" if self.ratio <= self.target else "**missed**"

    def _amount(self, value):
        if value is None or self.unit != "s":
            return "" if value is None else f"{value:,.1f} {self.unit}"
        scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
        return f"{value * scale:.3g} {unit}" if value * scale < 999 else f"1,000 {unit}"

    def markdown(self):
        ratio = "" if self.theirs is None else _ratio(self.ratio)
        target = "" if self.target is None else _ratio(self.target)
        if ratio and ratio == target and self.target < self.ratio:  # a miss that rounding hides
            ratio = f"over {ratio}"
        cells = (self.work, self.beside, self._amount(self.ours), self._amount(self.theirs))
        return f"| {' | '.join((*cells, ratio, target, self.verdict))} |"


HEADER = "| Work | Beside | Ours | Theirs | Ratio | Target | |\n|---|---|--:|--:|--:|--:|---|"


def _ratio(value):
    return f"{value:.2f}" if value >= 0.1 or value <= 0 else f"1/{1 / value:,.0f}"


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def medians(runs, *actions):
    """The actions take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [[seconds(action) for action in actions] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def agree(*answers):
    if any(answer != answers[0] for answer in answers):
        raise SystemExit(f"The answers differ: {answers!r:.600}")


def forget_what_was_read():
    """So that a cold read is cold: these caches outlive a store."""
    for cache in (reader._chained, contexts._contexts, saved._ends):  # noqa: SLF001
        cache.clear()


def logs_in(folder):
    return [
        f"{top}/{name}"
        for top, _, names in os.walk(folder)
        for name in names
        if name.endswith(".jsonl")
    ]


def walk_and_stat(folder):
    return [os.stat(path) for path in logs_in(folder)]


def json_pass(paths):
    count = 0
    for path in paths:
        with open(path, "rb") as file:
            for line in file:
                json.loads(line)
                count += 1
    return count


# A child starts with its parent's high-water mark, so a small process stands in between.
_MEASURED = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def command(*arguments, **options):
    """A command's seconds, and the megabytes of its largest process."""
    printed = subprocess.check_output(
        [sys.executable, "-c", _MEASURED, *map(str, arguments)], **options
    )
    took, peak = map(float, printed.split())
    return took, peak / (1e6 if sys.platform == "darwin" else 1e3)
