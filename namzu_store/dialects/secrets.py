"""Finds keys, tokens and passwords in text.

Text may be JSON, so an escape can stand before a secret or around it, and a span never takes half
of one. Text may have been shortened, so the start of a secret counts if `…` follows it. Time is
linear: a pattern either gives up within a fixed distance, or consumes what it has scanned.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

_CUT = "…"


class Finding(NamedTuple):
    """A secret, which is `text[start:end]`."""

    kind: str
    start: int
    end: int


def find(text: str) -> list[Finding]:
    """The secrets in a text, in order. Those that overlap are one, of the first one's kind."""
    found = _all_kinds(text)
    if "\x1b" in text or "u001b" in text:
        found += _through_colours(text)
    merged: list[Finding] = []
    for finding in sorted(found, key=lambda finding: finding.start):
        if merged and finding.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(finding.end, merged[-1].end))
        else:
            merged.append(finding)
    return merged


def find_in_field(name: str, text: str) -> list[Finding]:
    """The same for a field of an object, whose name may tell that it is a secret."""
    if not _NAME_END.search(name[-16:].lower()):
        return find(text)
    opening = f'"{name}": "'
    shift = len(opening)
    return [
        Finding(kind, max(start - shift, 0), min(end - shift, len(text)))
        for kind, start, end in find(f'{opening}{text}"')
        if end > shift
    ]


def _all_kinds(text: str) -> list[Finding]:
    finders = (_private_keys, _keys, _url_passwords, _url_tokens, _command_passwords, _named)
    return [finding for finder in finders for finding in finder(text)]


_COLOUR_CODE = re.compile(r"(?:\x1b|\\{1,8}u001b)\[[0-9;]{0,40}+[mK]")


def _through_colours(text: str) -> Iterator[Finding]:
    """Those that show without colour codes, which grep and jq put around names and into keys."""
    places, removed = [], [0]  # where each code would stand in the plain text; their lengths so far
    for code in _COLOUR_CODE.finditer(text):
        places.append(code.start() - removed[-1])
        removed.append(removed[-1] + len(code[0]))
    for kind, start, end in _all_kinds(_COLOUR_CODE.sub("", text)):
        before, inside = removed[bisect_right(places, start)], removed[bisect_left(places, end)]
        yield Finding(kind, start + before, end + inside)


# Keys that say what they are


class _Shape(NamedTuple):
    kind: str
    prefix: str
    shortest: int
    characters: str = "A-Za-z0-9_-"


_ALPHANUMERIC = "A-Za-z0-9"
_SHAPES = (
    _Shape("AWS access key", "A[KS]IA", 16, "A-Z0-9"),
    _Shape("Anthropic key", "sk-ant-", 20),
    _Shape("OpenAI key", "sk-(?:proj|svcacct|admin)-", 20),
    _Shape("API key", "sk-", 20),
    _Shape("API key", "gsk_", 40, _ALPHANUMERIC),
    _Shape("API key", "xai-", 40, _ALPHANUMERIC),
    _Shape("Google key", "AIza", 30),
    _Shape("Google key", "GOCSPX-", 24),
    _Shape("Google token", r"ya29\.", 30, "A-Za-z0-9_.-"),
    _Shape("GitHub token", "gh[pousr]_", 30, _ALPHANUMERIC),
    _Shape("GitHub token", "github_pat_", 30),
    _Shape("GitLab token", "glpat-", 20, "A-Za-z0-9_.-"),
    _Shape("Slack token", "x(?:ox[abeprs]|app)-", 20),
    _Shape("Slack webhook", r"hooks\.slack\.com/services/", 30, "A-Za-z0-9/"),
    _Shape("Stripe key", "sk_(?:live|test)_", 16, _ALPHANUMERIC),
    _Shape("Stripe key", "rk_(?:live|test)_", 16, _ALPHANUMERIC),
    _Shape("Stripe key", "whsec_", 24, "A-Za-z0-9+/="),
    _Shape("SendGrid key", r"SG\.", 60, "A-Za-z0-9_.-"),
    _Shape("Hugging Face token", "hf_", 30, _ALPHANUMERIC),
    _Shape("DigitalOcean token", "do[opr]_v1_", 60, _ALPHANUMERIC),
    _Shape("npm token", "npm_", 30, _ALPHANUMERIC),
    _Shape("PyPI token", "pypi-AgE", 40),
    _Shape("JWT", "eyJ", 30, "A-Za-z0-9_.-"),
)
_KEY = re.compile("|".join(f"{shape.prefix}([{shape.characters}]++)" for shape in _SHAPES))
_VERSION = re.compile(r"(?:[a-z]{3,5}\d\d-)?")
_IN_A_WORD = re.compile(r"[A-Za-z0-9][-_]?\Z")
# These end in a letter or digit and are no part of a word: JSON's, a URL's, and a colour code.
_ESCAPE = re.compile(r"(?:\\[nrtbf]|\\u[0-9a-fA-F]{4}|%[0-9A-F]{2}|\[[0-9;]*[mK])[-_]?\Z")
_FILLER = re.compile(r"x{5}|X{5}|\*{3}|\.{3}|(?i:example|placeholder|redacted|your[-_ ])")
_WORDS = re.compile(r"_?(?:(?:[a-z]++|[A-Z]++|[0-9]{1,4}+)(?:[-_./]++|\Z))++")


def _keys(text: str) -> Iterator[Finding]:
    for match in _KEY.finditer(text):
        start, group = match.start(), match.lastindex or 0
        before = text[max(start - 24, 0) : start]
        if _IN_A_WORD.search(before) and not _ESCAPE.search(before):
            continue
        shape, body = _SHAPES[group - 1], match[group].rstrip(".")
        end = match.start(group) + len(body)
        is_prefix = body.endswith("-") and len(body) <= len("api03-")  # as manuals show a key
        if (text.startswith(_CUT, match.end()) and not is_prefix) or _is_key(shape, body):
            yield Finding(shape.kind, start, end)


def public_start(text: str) -> str:
    """What all keys of its kind begin with, and so what manuals show of one."""
    if header := re.match(rf"-----BEGIN{_PEM_LABEL}|eyJ[\w-]+\.", text):
        return header[0]
    key = _KEY.match(text)
    version = key and _VERSION.match(text, key.start(key.lastindex or 0))
    return text[: version.end()] if version else ""


def _is_key(shape: _Shape, body: str) -> bool:
    if len(body) < shape.shortest or _FILLER.search(body) or len(set(body)) < 5:
        return False
    if shape.kind == "JWT":  # without its other parts, it is any JSON in base64
        return "." in body
    if shape.kind == "AWS access key":
        return len(body) == shape.shortest
    return not (_WORDS.fullmatch(body) and ("-" in body or "_" in body))


# Private keys

_PEM_LABEL = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PEM_LINE = re.compile(r"[A-Za-z0-9+/]{20}")
_PEM = re.compile(
    rf"""-----BEGIN(?-x:{_PEM_LABEL})
    (?: (?:[^-]|-(?!----)){{0,16000}}+ -----END(?-x:{_PEM_LABEL})
      # With no end: its lines, and what stands between them, such as line numbers.
      | (?: (?:[^-]|-(?!----)){{0,100}}? [A-Za-z0-9+/=]{{32,}}+ )++
        (?: [^{_CUT}]{{0,48}}+ (?={_CUT}) )?
      | [^{_CUT}]{{1,100}}+ (?={_CUT})
    )""",
    re.VERBOSE,
)


def _private_keys(text: str) -> Iterator[Finding]:
    for match in _PEM.finditer(text):
        if _PEM_LINE.search(match[0]) or text.startswith(_CUT, match.end()):
            yield Finding("private key", *match.span())


# Secrets that only their place gives away

_URL = re.compile(
    rf"://([^\s:/\"'\\<>\[]{{0,128}}+):([^\s/\"'\\<>{_CUT}]{{1,256}})(?:@|(?={_CUT}))"
)
_URL_TOKEN = re.compile(rf"://([A-Za-z0-9]{{16,}}+)(?:(?::[\w-]{{0,16}}+)?@|(?={_CUT}))")
_ARGUMENT = rf"""(?:\\{{0,7}}["'])?([^\s"'`\\{_CUT}]{{1,256}}+)"""
_SAME_COMMAND = r"(?:[^\n|;&\\]|\\{1,8}+[^n]|\\{2,8}+n){0,300}?"
_COMMANDS = (
    re.compile(rf"""curl(?= ){_SAME_COMMAND} (?:-u ?|--user )[^\s:]{{1,128}}+:{_ARGUMENT}"""),
    re.compile(rf"mysql(?:dump|admin)?(?= ){_SAME_COMMAND} -p(?!\d+:){_ARGUMENT}"),
    re.compile(rf"sshpass -p ?{_ARGUMENT}"),
)
_PASSWORD_WORDS = "password|passwd|passphrase|pass|pwd"
_NAME_WORDS = f"{_PASSWORD_WORDS}|secret|token|key|key-data|auth|authorization|cookie"
_NAME_END = re.compile(rf"(?:{_NAME_WORDS})\Z")
_QUOTE = r"""\\{0,7}["'`]"""
# Matched in lower case, which is several times faster than ignoring case.
_INTRODUCTION = re.compile(
    rf"""(?P<word>{_NAME_WORDS}) (?:{_QUOTE}\]?)? (?:\*\*)?
        (?: :[ ][\w\[\]|&. ]{{1,30}}? (?=[ ]=[ ])                           # a type
          | ,? (?:\s|\\{{1,4}}[nrt]){{0,40}}+ (?:{_QUOTE})? (?<![a-z])value (?:{_QUOTE})? (?=[:=])
        )?
        (?P<sign> [ ]{{0,40}}+ (?:=>|:=|[:=]) (?:\*\*(?=[ ]))? [ ]{{0,40}}+ | > | [ ](?!bearer) )
        (?P<quote>{_QUOTE})?
        (?P<scheme> (?:bearer|basic|token)[ ] )?
      | bearer[ ]""".encode(),
    re.VERBOSE,
)
_NAME = re.compile(r"(?:\\[nrt])?([\w-]*)\Z", re.ASCII)
# What must stand before a name that no `=` or `:` follows: in a Dockerfile, a .netrc or XML.
_BEFORE_BARE_NAME = {b" ": re.compile(r"(?:ENV|login \S+)\s+\Z"), b">": re.compile(r"<\Z")}
_SURE_NAME = re.compile(
    r"(?:secret|(?:api|access|auth|bot|refresh|session|private|id)[-_]?token"
    r"|(?:api|access|account|secret|private|signing|encryption|master)[-_]?key)\Z"
)
_PASSWORD_NAME = re.compile(r"(?:password|passwd|passphrase|[-_]pass|pwd)\Z")
_HARMLESS_NAME = re.compile("public|publishable|page|next|continuation|idempotency|cache")
_QUOTED = re.compile(rf"[^\"'`\\\n{_CUT}]*+")
_IN_SHELL = re.compile(rf"[^\s\"'`\\{_CUT}]*+")
_IN_CODE = re.compile(rf"[^\s\"'`\\{_CUT},;&)}}<]*+")
_CREDENTIAL = re.compile(r"[A-Za-z0-9._~+/=:|-]*+")
_COOKIES = re.compile(rf"[\w.-]++=[^\s;\"'`\\{_CUT}]*+(?:; ?[\w.-]++=[^\s;\"'`\\{_CUT}]*+)*+")
_LONG_COOKIE = re.compile(r"=(?=[\w%+/.:-]{16})[^;=\d]*+\d")
_HASH_OR_UUID = re.compile(r"(?:\w+:)?[0-9a-fA-F-]+")
_RANDOM = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[0-9])(?:base64:)?[\w+/=.-]{20,}")
_PLACEHOLDER = re.compile(
    r"""\$(?:[A-Z0-9_]+|[a-z_]+|env:\w+) | %(?:\w+%|\(.*|s) | [<{\[].* | .*(?:\$[{(]|\{\{|://).*
      | [a-z_.]{3,}[(\[].* | [a-zA-Z_]\w{0,30}(?:\??\.[a-zA-Z_]{1,30}\d?)+!?    # where it is read
      | [~.]*/[A-Z]?[a-z_.-]+(?:/.*)?    # a path
      | (?i: (?:(?:my|the|a|new|old|test|fake|dummy|mock|some|db|api|access|auth|user)[-_]?)*
             (?:pass(?:word|wd)?|pwd?|secret|token|key)(?:[-_]?here)?
           | change[-_]?(?:me|this).* | true|false|null|none|undefined|string|required )""",
    re.VERBOSE,
)
_CODE = re.compile(r"[=(*$].*|\d+|[\w.:?]+[(\[].*|.*(?:(?:Private|Api)Key|Token|Secret|Password).*")


def _is_value(value: str) -> bool:
    return not (_PLACEHOLDER.fullmatch(value) or _FILLER.search(value))


def _url_passwords(text: str) -> Iterator[Finding]:
    for match in _URL.finditer(text):
        user, password = match.groups()
        if match[0].endswith("@"):
            is_secret = password != user and _is_value(password)
        else:
            is_secret = not password.isdigit()  # a port
        if is_secret:
            yield Finding("password in a URL", *match.span(2))


def _url_tokens(text: str) -> Iterator[Finding]:
    """In the place of a user's name, as git remotes have them."""
    for match in _URL_TOKEN.finditer(text):
        if not (match[1].isalpha() or _WORDS.fullmatch(match[1]) or _FILLER.search(match[1])):
            yield Finding("token in a URL", *match.span(1))


def _command_passwords(text: str) -> Iterator[Finding]:
    for command in _COMMANDS:
        for match in command.finditer(text):
            if text.startswith(_CUT, match.end()) or (len(match[1]) >= 6 and _is_value(match[1])):
                yield Finding("password", *match.span(1))


def _named(text: str) -> Iterator[Finding]:
    """Values after a telling name: in env files, settings, code, flags and headers."""
    done = 0
    for match in _INTRODUCTION.finditer(text.encode("ascii", "replace").lower()):
        start = match.end()
        if start < done:
            continue
        if match["sign"] is None or match["scheme"]:
            kind, value = _credential(text, start)
        else:
            kind, value = _assigned(text, match)
        if kind:
            done = start + len(value)
            yield Finding(kind, start, done)
        elif len(value) > 200:  # or a text of nothing but names would be read over and over
            done = start + len(value)


def _value_at(text: str, start: int, pattern: re.Pattern[str]) -> tuple[str, bool]:
    """A value, and whether it was cut short."""
    match = pattern.match(text, start)
    value = match[0] if match else ""
    return value, bool(value) and text.startswith(_CUT, start + len(value))


def _credential(text: str, start: int) -> tuple[str | None, str]:
    value, is_cut = _value_at(text, start, _CREDENTIAL)
    value = value.rstrip(".:")
    is_word = _WORDS.fullmatch(value) or value.istitle()
    is_secret = value and (is_cut or (len(value) >= 12 and not is_word and _is_value(value)))
    return "authorization header" if is_secret else None, value


def _cookies(text: str, start: int) -> tuple[str | None, str]:
    value, is_cut = _value_at(text, start, _COOKIES)
    is_secret = is_cut or (_LONG_COOKIE.search(value) and not _FILLER.search(value))
    return "cookie" if is_secret else None, value


def _name_before(text: str, match: re.Match[bytes]) -> str:
    """The whole name that ends in the matched word, if a value is being given to it."""
    before = text[max(match.end("word") - 64, 0) : match.end("word")]
    spelled = _NAME.search(before)
    name, needed = spelled[1] if spelled else "", _BEFORE_BARE_NAME.get(match["sign"])
    is_given = not needed or name.startswith("--") or needed.search(before.removesuffix(name))
    return name if is_given else ""


def _assigned(text: str, match: re.Match[bytes]) -> tuple[str | None, str]:
    name, sign, is_quoted = _name_before(text, match), match["sign"], bool(match["quote"])
    lower = name.lower()
    if not name or _HARMLESS_NAME.search(lower):
        return None, ""
    if lower.endswith("cookie"):
        return _cookies(text, match.end())
    if lower.endswith("authorization"):
        return _credential(text, match.end())
    is_setting = name.isupper() and sign == b"="
    pattern = _QUOTED if is_quoted else _IN_SHELL if is_setting else _IN_CODE
    value, is_cut = _value_at(text, match.end(), pattern)
    if not (is_quoted or is_setting or is_cut) and _CODE.fullmatch(value):
        return None, value
    is_mixed = not _WORDS.fullmatch(value) and bool(re.search(r"\d", value)) and " " not in value
    if _PASSWORD_NAME.search(lower) and name not in ("PWD", "OLDPWD"):
        is_literal = is_setting or (is_quoted and " " not in value)
        kind, is_secret = "password", len(value) >= 6 and (is_literal or is_mixed)
    elif _SURE_NAME.search(lower) or (name.isupper() and lower.endswith("token")):
        is_long = len(value) >= 16 and value.isalpha() and (is_setting or is_quoted)
        kind, is_secret = "secret", is_long or (len(value) >= 8 and is_mixed)
    elif lower.endswith(("token", "auth", "key-data")) or name.endswith("_KEY"):
        is_random = _RANDOM.fullmatch(value) and not _HASH_OR_UUID.fullmatch(value)
        kind, is_secret = "secret", bool(is_random)
    else:
        return None, ""
    return kind if is_cut or (is_secret and _is_value(value)) else None, value
