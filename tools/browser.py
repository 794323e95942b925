"""Find the Chromium that the viewer's tests and benchmarks drive, or install one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ARGUMENTS = ["--disable-background-networking", "--disable-component-update"]


def installed() -> str | None:
    """The system's own. With None, Playwright uses the one that it has downloaded."""
    return next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)


def install(programs: Path) -> None:
    """`programs` is the bin folder of an environment that has Playwright."""
    if installed():
        return
    print("Setting up Chromium ...", file=sys.stderr)
    if shutil.which("apt-get") and os.path.exists("/etc/debian_version") and os.geteuid() == 0:
        quiet = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "stdout": sys.stderr}
        subprocess.run(["apt-get", "-qq", "update"], **quiet)
        subprocess.run(
            ["apt-get", "-qq", "install", "--no-install-recommends", "chromium"], **quiet
        )
    if not installed():
        subprocess.run([programs / "playwright", "install", "chromium"], check=True)
