"""Make the virtual environments that run.py and check.py work in."""

import hashlib
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def lowest_requirements() -> list[str]:
    """Each dependency and extra at its lower bound, and the test tools that go with those."""
    import tomllib  # not before `prepare` has checked Python's version

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    tools = dict(pin.split("==") for pin in extras.pop("dev"))
    lowest = {}
    for requirement in sum(extras.values(), project["dependencies"]):
        if not (bound := re.match(r"([\w.-]+)>=([\w.]+)", requirement)):
            sys.exit(f"pyproject.toml: write {requirement!r} as NAME>=VERSION")
        lowest[bound[1]] = bound[2]
    # At most its pin: the pinned release of a tool may need more than a lower bound.
    return [f"{name}=={version}" for name, version in lowest.items()] + [
        f"{name}<={version}" for name, version in tools.items() if name not in lowest
    ]


def prepare(name: str, checkout: str, *requirements: str) -> Path:
    """Install the checkout into ROOT/name unless it is there already; return its bin folder."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can say so
        sys.exit("namzu-store needs Python 3.11 or later")
    folder = ROOT / name
    inputs = (ROOT / "pyproject.toml").read_text() + f"{sys.version}{ROOT}{requirements}"
    wanted = hashlib.sha256(inputs.encode()).hexdigest()
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Setting up {name} ...", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=True)
        install = [str(folder / "bin/python"), "-m", "pip", "install", "-q", "-e", checkout]
        subprocess.run([*install, *requirements], cwd=ROOT, check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return folder / "bin"
