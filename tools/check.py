"""Run lint, types and tests, setting them up on first use.

The quick tests then run again with every dependency at its lower bound. `--quick` leaves out that
and the slow tests. Other arguments go to pytest.
"""

import subprocess
import sys

import browser
from environment import ROOT, lowest_requirements, prepare

QUICK = ["-m", "not slow"]

quick = "--quick" in sys.argv
pytest = ["pytest", "-n", "auto", "--dist", "worksteal"]
pytest += [argument for argument in sys.argv[1:] if argument != "--quick"]
pinned = prepare(".venv-dev", ".[dev]")
steps = {
    "ruff check": (pinned, ["ruff", "check", "."]),
    "ruff format": (pinned, ["ruff", "format", "--check", "."]),
    "lint-imports": (pinned, ["lint-imports"]),
    "mypy": (pinned, ["mypy"]),
    "pytest": (pinned, pytest + QUICK if quick else pytest),
}
if not quick:
    browser.install(pinned)
    lowest = prepare(".venv-lowest", ".", *lowest_requirements())
    steps["pytest at the lower bounds"] = lowest, pytest + QUICK
failed = [
    step
    for step, (programs, (name, *arguments)) in steps.items()
    if subprocess.run([programs / name, *arguments], cwd=ROOT).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
