"""Commands under `ulimit -v`: they work, or say in a line that memory is short."""

import signal
import subprocess
import sys

import pytest

from tests.logs import Log
from tests.support import CLI
from tests.transcripts import Claude

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit"),
]

COMMANDS = [
    "rebuild", "verify", "search hay", "watch", "import claude-code source",
    "export {id} --format html", "export --format bundle -o b.tgz",
]  # fmt: skip


def loaded_megabytes():
    """What Python and our imports take before any of our code can catch an error."""
    code = "import namzu_store.cli.main; print(open('/proc/self/statm').read().split()[0])"
    code += "; import os; print(os.sysconf('SC_PAGESIZE'))"
    pages, size = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    return pages * size >> 20


def under_limit(megabytes, home, *arguments):
    limited = ["sh", "-c", f'ulimit -v {megabytes << 10}; exec "$@"', "-"]
    command = [*limited, *CLI, "--home", home, *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=-1, text=True) as process:
        told = ""
        for line in process.stderr:
            told += line
            if line.startswith("Watching"):
                process.terminate()
    return process.returncode, told


@pytest.mark.parametrize("command", COMMANDS)
def test_short_memory_gives_one_line_and_no_traceback(home, command):
    for _ in range(20):  # enough for worker processes
        log = Log(home).turn("needle", "hay " * 220_000)
    for _ in range(12 * command.startswith("import")):
        Claude().turn("hay " * 200_000).save("source")
    least, codes = loaded_megabytes(), []
    for more in (2, 6, 14, 20, 28, 40, 56, 1000):
        code, told = under_limit(least + more, home, *command.format(id=log.id).split())
        assert "Traceback" not in told, told
        if command == "watch" and code == -signal.SIGABRT and "memory allocation of" in told:
            continue  # watchfiles' own thread was the one to run out, and Rust then aborts
        assert code in (0, 1), told
        assert code == 0 or told.splitlines()[-1].startswith("Error: "), told
        codes.append(code)
    assert (codes[0], codes[-1]) == (1, 0)


@pytest.mark.parametrize(("limit", "ours"), [("4000000", False), ("unlimited", True)])
@pytest.mark.parametrize(
    "report", ["error return without exception set", "f returned NULL without setting an exception"]
)
def test_an_error_that_python_lost_is_short_memory_only_under_a_limit(report, limit, ours):
    code = "from namzu_store.cli.out_of_memory import hide_tracebacks; hide_tracebacks()\n"
    code += f"raise SystemError({report!r})"
    command = ["sh", "-c", f'ulimit -v {limit}; exec "$@"', "-", sys.executable, "-c", code]
    told = subprocess.run(command, capture_output=True, text=True).stderr
    assert told.startswith("Traceback" if ours else "Error: out of memory"), told
