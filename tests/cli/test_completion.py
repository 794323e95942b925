"""Completion in the shell."""

import os
import subprocess

from tests.support import CLI, chat


def test_the_shell_completes_commands_and_ids(store, home):
    id = chat(store)

    def complete(*words):
        line = {"COMP_WORDS": " ".join(["namzu-index", *words]), "COMP_CWORD": str(len(words))}
        return subprocess.check_output(
            CLI, env=os.environ | line | {"_NAMZU_INDEX_COMPLETE": "bash_complete"}, text=True
        )

    assert complete("reb") == "plain,rebuild\n"
    assert id in complete("--home", str(home), "show", id[:3])
