"""Knows a text again without holding it, so that an import does not bring back what was erased.

A print has a few bits that rule out most places at the speed of a copy, and a slow salted hash
that decides. Like any such thing, it lets a guess be checked.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import scrypt, sha256, shake_256

from msgspec import Struct

from namzu_store import values

_SKETCHED = 12


class Print(Struct, frozen=True, array_like=True):
    """Of a text as JSON spells it. `sketch` has two bits of each of its last few bytes."""

    length: int
    sketch: str
    quick: str
    slow: str


@lru_cache(maxsize=16)
def _classes(salt: str) -> bytes:
    return bytes(b"abcd"[byte % 4] for byte in shake_256(salt.encode()).digest(256))


def _quick(salt: str, data: bytes) -> str:
    return sha256(salt.encode() + data).hexdigest()[:4]


@lru_cache(maxsize=4096)
def _slow(salt: str, data: bytes) -> str:
    return scrypt(data, salt=salt.encode(), n=1 << 14, r=8, p=1, dklen=16).hex()


class Prints(Struct, frozen=True):
    salt: str
    prints: tuple[Print, ...] = ()

    def with_more(self, texts: Iterable[str]) -> "Prints":
        salt, made = self.salt, dict.fromkeys(self.prints)
        for data in (values.dumps(text)[1:-1] for text in texts):
            sketch = data[-_SKETCHED:].translate(_classes(salt)).decode()
            made[Print(len(data), sketch, _quick(salt, data), _slow(salt, data))] = None
        return Prints(salt, tuple(made))

    def found_in(self, data: bytes) -> Iterator[str]:
        """The texts that some JSON holds."""
        salt, sketched = self.salt, data.translate(_classes(self.salt)).decode()
        for one in self.prints:
            place = one.length - len(one.sketch) - 1
            while (place := sketched.find(one.sketch, place + 1)) >= 0:
                end = place + len(one.sketch)
                part = data[end - one.length : end]
                if _quick(salt, part) == one.quick and _slow(salt, part) == one.slow:
                    yield values.loads(b'"%s"' % part)
                    break
