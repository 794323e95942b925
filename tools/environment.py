"""Make the virtual environments that run.py and check.py work in."""

import hashlib
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def prepare(name: str, requirement: str) -> Path:
    """Install the checkout into ROOT/name unless it is there already; return its bin folder."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can say so
        sys.exit("namzu-store needs Python 3.11 or later")
    folder = ROOT / name
    inputs = (ROOT / "pyproject.toml").read_text() + sys.version + str(ROOT)
    wanted = hashlib.sha256(inputs.encode()).hexdigest()
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Setting up {name} ...", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=True)
        install = [str(folder / "bin/python"), "-m", "pip", "install", "-q", "-e", requirement]
        subprocess.run(install, cwd=ROOT, check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return folder / "bin"
