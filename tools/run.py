"""Run namzu-index from a checkout, setting it up on first use."""

import os
import sys

from environment import prepare

program = prepare(".venv", ".[mcp,web]") / "namzu-index"
os.execv(program, [str(program), *sys.argv[1:]])
