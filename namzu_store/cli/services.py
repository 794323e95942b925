"""A command as a service of the user's: a systemd unit, or on macOS a launchd agent."""

import os
import plistlib
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

_UNIT = """\
[Unit]
Description=Import agents' history into namzu-store, and keep its index fresh
StartLimitIntervalSec=0

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=30
Nice=10
UMask=0077

[Install]
WantedBy=default.target
"""


class ManagerError(Exception):
    """The service manager is missing, or refused."""


class Service(Protocol):
    file: Path
    logs: str
    """Where its output can be read."""

    def definition(self, command: Sequence[str]) -> bytes: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def is_running(self) -> bool: ...


def _run(*command: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise ManagerError(f"there is no {command[0]} on this machine") from None
    if check and done.returncode:
        raise ManagerError(f"`{' '.join(command)}` failed: {(done.stderr or done.stdout).strip()}")
    return done


def _word(word: str, *, expands: bool = True) -> str:
    """By the rules of systemd.service(5). Variables are not expanded in the program's own path."""
    plain = word.replace("%", "%%").replace("$", "$$" if expands else "$")
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\x%02x" % ord(found[0]), os.fsencode(plain))
    return plain if re.fullmatch(r"[\w/.=-]+", plain, re.A) else f'"{escaped.decode()}"'


class SystemdUnit:
    def __init__(self, name: str) -> None:
        self._name = f"{name}.service"
        settings = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        self.file = Path(settings, "systemd/user", self._name)
        self.logs = f"journalctl --user -u {name}"

    def definition(self, command: Sequence[str]) -> bytes:
        words = [_word(command[0], expands=False), *map(_word, command[1:])]
        return _UNIT.format(command=" ".join(words)).encode()

    def start(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        _run("systemctl", "--user", "enable", self._name)
        _run("systemctl", "--user", "restart", self._name)

    def stop(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self._name)

    def is_running(self) -> bool:
        return not _run("systemctl", "--user", "is-active", self._name, check=False).returncode


class LaunchdAgent:
    def __init__(self, name: str) -> None:
        self._label, self._domain = f"namzu-store.{name}", f"gui/{os.getuid()}"
        self.file = Path.home() / f"Library/LaunchAgents/{self._label}.plist"
        self.logs = str(Path.home() / f"Library/Logs/{name}.log")

    def definition(self, command: Sequence[str]) -> bytes:
        settings = {
            "Label": self._label,
            "ProgramArguments": list(command),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 30,
            "Nice": 10,
            "Umask": 0o077,
            "StandardErrorPath": self.logs,
        }
        return plistlib.dumps(settings)

    def start(self) -> None:
        _run("launchctl", "bootout", f"{self._domain}/{self._label}", check=False)  # an older one
        _run("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        _run("launchctl", "bootout", f"{self._domain}/{self._label}")

    def is_running(self) -> bool:
        described = _run("launchctl", "print", f"{self._domain}/{self._label}", check=False)
        return "state = running" in described.stdout


def named(name: str) -> Service:
    return LaunchdAgent(name) if sys.platform == "darwin" else SystemdUnit(name)
