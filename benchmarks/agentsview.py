"""How the peer agentsview is run: off the network, and out of the user's own files."""

import os
import shutil
import subprocess
import sys

OFFLINE = ["unshare", "-rn"]


def program():
    """None if it is missing, or cannot be kept off the network."""
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    is_safe = shutil.which("unshare") and subprocess.run([*OFFLINE, "true"]).returncode == 0
    return shutil.which("agentsview", path=path) if is_safe else None


def environment(source, folder):
    settings = {"HOME": folder, "AGENTSVIEW_DATA_DIR": folder, "CLAUDE_PROJECTS_DIR": source}
    return {"PATH": os.environ["PATH"], "AGENTSVIEW_NO_DAEMON": "1", **settings}
