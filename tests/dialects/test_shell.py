"""The files that a shell tool's call reads or patches."""

import json

import pytest

from namzu_store.dialects import touches

PATCH = "*** Begin Patch\n*** Update File: a.py\n*** Move to: b.py\n+cat c.py\n*** End Patch"


def touched(tool="exec_command", **arguments):
    return [tuple(touch) for touch in touches.of_call(tool, json.dumps(arguments))]


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("cat a.py 'b c.py' d\\(e\\).py", ["a.py", "b c.py", "d(e).py"]),
        ("nl -ba 'app/[id]/a.ts' | sed -n '1,200p'", ["app/[id]/a.ts"]),
        ('sed -n "1,20p" a; sed -n -e 1p -e 2p b', ["a", "b"]),
        ("head -n 5 a && tail -n +3 b\ntail -20 /var/c", ["a", "b", "/var/c"]),
        ("cd src && cat ../a 2>/dev/null >out; cd $X; cat b", ["a"]),
        ("cat a # and b", ["a"]),
        ('cat *.py $F "$G" ~/a {a,b} - /dev/null C:\\a', []),
        ("cat > a <<'END'\ncat b\nEND", []),
        ("sed -i s/a/b/ a", []),
        ("echo 'x; cat a'; git cat-file -p b; ssh host cat c; ls | head -5", []),
        ("cat $(ls) a", []),
        ("cat app/(admin)/a.ts", []),
        ("for f in x; do cd y; cat a; done", []),
        ("cat 'a", []),
    ],
)
def test_reads(command, paths):
    assert touched(cmd=command) == [(path, "read") for path in paths]


@pytest.mark.parametrize(
    "command",
    [
        ["apply_patch", PATCH],
        ["bash", "-lc", f"apply_patch <<'END'\n{PATCH}\nEND"],
        f"cd . && apply_patch '{PATCH}'",
    ],
)
def test_patches_are_edits_in_the_calls_folder(command):
    found = touched("shell", command=command, workdir="/shop")
    assert found == [("/shop/a.py", "edit"), ("/shop/b.py", "edit")]


def test_other_agents_shell_tools():
    assert touches.of_call("Bash", {"command": "cat a"}) == [("a", "read")]
    assert touched("run_shell_command", command="cat a", dir_path="src") == [("src/a", "read")]
    assert touched("run_commands", commands=["ls", "cat a", 7, []]) == [("a", "read")]
    assert touched("write_stdin", cmd="cat a") == []
