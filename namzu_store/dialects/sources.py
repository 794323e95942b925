"""The programs whose history can be imported. Each has a module in `transfer/importers/`."""

from typing import Literal, get_args

Program = Literal["claude-code", "codex", "legacy"]

PROGRAMS: tuple[Program, ...] = get_args(Program)
"""Each is the protocol of its sessions' refs, so that the ids they had there still find them."""
