"""Run lint, types and tests, setting them up on first use. Arguments go to pytest."""

import subprocess
import sys

from environment import ROOT, prepare

programs = prepare(".venv-dev", ".[dev]")
steps = [
    ["ruff", "check", "."],
    ["ruff", "format", "--check", "."],
    ["lint-imports"],
    ["mypy"],
    ["pytest", *sys.argv[1:]],
]
failed = [
    name
    for name, *arguments in steps
    if subprocess.run([programs / name, *arguments], cwd=ROOT).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
