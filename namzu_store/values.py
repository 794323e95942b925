"""JSON that comes back equal: what may be stored, and how it is spelled."""

import math
import re
from contextlib import suppress
from itertools import accumulate
from typing import Any, NoReturn, TypeVar

import msgspec

from namzu_store.errors import InvalidInputError
from namzu_store.lazy import json

MAX_LINE = 4 << 20
MAX_BODY = 256 << 20
MAX_NESTING = 200
MAX_READ_NESTING = 900

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_LEAVES = frozenset({str, bool, type(None)})
_LONG_INT = 10**4000  # Python refuses to parse much longer ones
_SURROGATE = "[\ud800-\udfff]"


class _Unstorable(Exception):
    """Collects the path to the value on its way out."""

    def __init__(self, why: str) -> None:
        self.why = why
        self.where = ""


def check(value: object, what: str) -> None:
    """Refuse a value that JSON would change or lose."""
    try:
        _walk(value, MAX_NESTING)
    except _Unstorable as error:
        raise InvalidInputError(f"{what}{error.where[:200]} {error.why}") from None


def plain(value: object, what: str) -> Any:
    """A checked value, with the JSON of each object that has `model_dump` in the object's place."""
    try:
        _walk(value, MAX_NESTING)
    except _Unstorable:
        with suppress(_Unstorable):  # the check says where
            value = _dumped(value, MAX_NESTING, what)
        check(value, what)
    return value


def model_dump(value: Any) -> Any:
    if hasattr(value, "model_fields_set"):  # pydantic's; any other may take no options
        return value.model_dump(mode="json", by_alias=True, warnings=False)
    return value.model_dump()


def _dumped(value: Any, levels: int, what: str) -> Any:
    if isinstance(value, dict | list):
        if not levels:
            raise _Unstorable("is nested too deeply")
        if isinstance(value, list):
            return [_dumped(item, levels - 1, what) for item in value]
        return {key: _dumped(item, levels - 1, what) for key, item in value.items()}
    if not hasattr(value, "model_dump"):
        return value
    try:
        return model_dump(value)
    except (TypeError, ValueError) as error:
        name = type(value).__name__
        raise InvalidInputError(f"{what} has a {name} whose model_dump failed: {error}") from error


def _walk(value: object, levels: int) -> None:
    key: object = None
    if isinstance(value, (dict, list)):
        if not levels:
            raise _Unstorable(f"is nested more than {MAX_NESTING} deep")
        try:
            if isinstance(value, dict):
                for key, item in value.items():
                    if not isinstance(key, str):
                        raise _Unstorable("has a key that is not a string")
                    if type(item) not in _LEAVES:
                        _walk(item, levels - 1)
            else:
                for key, item in enumerate(value):  # noqa: B007 - read by the handler
                    if type(item) not in _LEAVES:
                        _walk(item, levels - 1)
        except _Unstorable as error:
            error.where = f"[{key!r}]{error.where}"
            raise
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise _Unstorable(f"is {value}, which JSON cannot hold")
    elif isinstance(value, int):
        if abs(value) >= _LONG_INT:
            raise _Unstorable("has more than 4,000 digits")
    elif not isinstance(value, str | None):
        raise _Unstorable(
            f"is of type {type(value).__name__}; store only dict, list, str, numbers, bool and None"
        )


def dumps(value: object) -> bytes:
    """Compact JSON. Half of a surrogate pair is escaped, as JavaScript does it."""
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):  # msgspec also turns down subclasses of str and float
        text = json.dumps(
            value, ensure_ascii=False, separators=(",", ":"), default=msgspec.to_builtins
        )
    if re.search("[\ud800-\udbff][\udc00-\udfff]", text):
        raise InvalidInputError(
            "a string holds a surrogate pair as two characters, which would read back as one"
        )
    return text.encode("utf-8", "backslashreplace")


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def loads(data: bytes | str) -> Any:
    """Raises ValueError for anything that is not JSON."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeEncodeError):  # msgspec rejects lone surrogates
            text = data if isinstance(data, str) else data.decode()
            return json.loads(text, parse_constant=_no_constant)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def too_deep(line: bytes) -> bool:
    """Interpreters differ in the nesting that they survive, so long lines are measured."""
    if line.count(b"[") + line.count(b"{") <= MAX_READ_NESTING:
        return False
    outside_strings = line.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2]
    brackets = re.sub(rb"[^][{}]+", b"", b"".join(outside_strings))
    depths = accumulate(1 if byte in b"[{" else -1 for byte in brackets)
    return any(depth > MAX_READ_NESTING for depth in depths)


def scrub(text: str) -> str:
    """Text that UTF-8 can hold."""
    return text if text.isascii() else re.sub(_SURROGATE, "\ufffd", text)


def scrubbed(value: Any) -> Any:
    return json.loads(scrub(json.dumps(value, ensure_ascii=False)))


def canonical(value: object) -> str:
    """One spelling for values that are equal in JSON: 1.0 is 1, but neither is true or "1"."""
    plain = json.loads(dumps(value), parse_float=_whole_if_it_is)
    return scrub(json.dumps(plain, ensure_ascii=False, separators=(",", ":"), sort_keys=True))


def _whole_if_it_is(digits: str) -> float:
    return int(number) if (number := float(digits)).is_integer() else number


def label(value: object, what: str, limit: int = 4096) -> str:
    """A caller's name for something: non-empty, whole Unicode text."""
    if not isinstance(value, str) or not 0 < len(value) <= limit or scrub(value) != value:
        raise InvalidInputError(
            f"{what} must be Unicode text of 1 to {limit:,} characters, not {value!r:.60}"
        )
    return value


def checked(value: object, shape: type[T], what: str) -> T:
    """A caller's struct with its types enforced, which constructors do not do."""
    try:
        return msgspec.convert(msgspec.to_builtins(value), shape)
    except (msgspec.ValidationError, TypeError, UnicodeEncodeError) as error:
        raise InvalidInputError(f"{what} is not valid: {error}") from None
