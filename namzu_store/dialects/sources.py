"""The programs whose history can be imported. Each has a module in `transfer/importers/`."""

from typing import Literal, get_args

Program = Literal[
    "claude-code", "codex", "gemini", "opencode", "copilot", "pi", "qwen", "cline", "legacy",
]  # fmt: skip

PROGRAMS: tuple[Program, ...] = get_args(Program)
"""Each is the protocol of its sessions' refs, so that the ids they had there still find them."""

AGENTS = tuple(name for name in PROGRAMS if name != "legacy")
"""Those that `import` looks for by itself."""

RESUME: dict[str, tuple[str, ...]] = {
    "claude-code": ("claude", "--resume", "{}"),
    "codex": ("codex", "resume", "{}"),
    "gemini": ("gemini", "--resume", "{}"),
    "opencode": ("opencode", "-s", "{}"),
    "copilot": ("copilot", "--resume={}"),
    "pi": ("pi", "--session", "{}"),
    "qwen": ("qwen", "--resume", "{}"),
    "cline": ("cline", "--id", "{}"),
}
"""The command by which each agent reopens the session with an id of its own."""
