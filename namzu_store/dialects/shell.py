"""Which files a shell command plainly reads or patches.

It is no shell: it follows a list of simple commands, passes over any word that the shell would
expand, and stops at the first thing that it does not understand. A missed file is better than a
wrong one.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal

Action = Literal["read", "edit"]

MENTION = re.compile(r"(?:cat|sed|nl|head|tail|apply_?patch)[\s\"'\\<]")
"""A command in which this is not found, also as JSON, touches nothing that is known here."""

_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$", re.M)
_PATCHERS = ("apply_patch", "applypatch")
_SHELLS = ("bash", "sh", "zsh", "dash")
# The programs that print their files, with the options whose value may be the next word.
_PRINTERS = {
    "cat": (),
    "head": ("-n", "-c", "--lines", "--bytes"),
    "tail": ("-n", "-c", "-s", "-b", "--lines", "--bytes", "--pid", "--sleep-interval"),
    "nl": ("-b", "-d", "-f", "-h", "-i", "-l", "-n", "-s", "-v", "-w"),
    "sed": ("-e",),
}
_SED_OPTIONS = frozenset({"-n", "-E", "-r", "-nE", "-En", "-e"})
# After these, it is not known which commands run, or where.
_STOPS = frozenset({
    "if", "for", "while", "until", "case", "function", "{", "pushd", "popd", "source", ".", "exit",
})  # fmt: skip
_TOKEN = re.compile(
    r"""(?:[ \t\r]|\\\n|\#[^\n]*)*+
    (?: (?P<heredoc> <<-?(?!<) )
      | (?P<redirect> &?\d*(?:>>?|<<<|<)&? )
      | (?P<end> [;&|\n]+ | \Z )
      | (?P<word> (?: [^\s;&|<>()'"`\\]++ | \\. | '[^']*+' | "(?:[^"\\]++|\\.)*+" )++ ) )""",
    re.X | re.S,
)
_PLAIN = re.compile(r"""(?!~)(?:[^$*?\[{'"\\]++|\\\W|'[^']*+'|"[^"$`\\]*+")*+""")
_QUOTING = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""", re.S)
_NO_FILE = re.compile(r"[-+]|\d+$|/(?:dev|proc|sys)/|.*\n|$")

_Words = list[str | None]
"""None stands for a word that the shell would expand."""


def patched(patch: str) -> list[str]:
    """The files that a patch in the form of `apply_patch` names."""
    return [path.strip() for path in _PATCHED.findall(patch)]


def touched(command: object, folder: str = "") -> Iterator[tuple[str, Action]]:
    """Takes a script, or a program and its arguments. `folder` is where it runs."""
    if isinstance(command, list) and command and all(isinstance(word, str) for word in command):
        is_script = len(command) == 3 and command[1] in ("-c", "-lc")
        if not (is_script and posixpath.basename(command[0]) in _SHELLS):
            yield from _of_command(command, "", folder)
            return
        command = command[2]
    for words, rest in (
        _commands(command) if isinstance(command, str) and MENTION.search(command) else ()
    ):
        if words[0] == "cd":
            if len(words) != 2 or words[1] is None or words[1].startswith("-"):
                return
            folder = posixpath.join(folder, words[1])
        elif words[0] in _STOPS:
            return
        else:
            yield from _of_command(words, rest, folder)


def _commands(script: str) -> Iterator[tuple[_Words, str]]:
    """Each simple command, and the rest of the script if that is its input."""
    words: _Words = []
    place, is_target = 0, False
    while token := _TOKEN.match(script, place):
        place, kind = token.end(), token.lastgroup
        if kind == "word" and not is_target:
            words.append(_unquoted(token[kind]))
        elif kind in ("end", "heredoc"):
            if words:
                yield words, script[place:] if kind == "heredoc" else ""
            if kind == "heredoc" or place == len(script):
                return
            words = []
        is_target = kind == "redirect"


def _unquoted(word: str) -> str | None:
    if not _PLAIN.fullmatch(word):
        return None
    return _QUOTING.sub(lambda quoted: quoted[quoted.lastindex or 0], word)


def _of_command(words: _Words, given: str, folder: str) -> Iterator[tuple[str, Action]]:
    program = posixpath.basename(words[0] or "")
    action: Action = "edit" if program in _PATCHERS else "read"
    if program in _PATCHERS:
        paths = patched(given or words[-1] or "")
    elif program in _PRINTERS:
        paths = [
            word for word in _operands(program, words[1:]) if word and not _NO_FILE.match(word)
        ]
    else:
        return
    for path in paths:
        yield posixpath.normpath(posixpath.join(folder, path)), action


def _operands(program: str, words: _Words) -> _Words:
    operands: _Words = []
    options, rest = set[str](), iter(words)
    for word in rest:
        if word and word.startswith("-"):
            options.add(word)
            if word in _PRINTERS[program]:
                next(rest, None)
        else:
            operands.append(word)
    if program != "sed":
        return operands
    only_prints = options <= _SED_OPTIONS
    return (operands if "-e" in options else operands[1:]) if only_prints else []
