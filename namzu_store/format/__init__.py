"""Records, the chain, the fold and the turn rules: bytes in, values out, no I/O."""

from typing import TYPE_CHECKING

from namzu_store import lazy

if TYPE_CHECKING:
    from namzu_store.format import drafts, records, sdk, spend

    __all__ = ["drafts", "records", "sdk", "spend"]
else:
    __getattr__ = lazy.submodules(__name__)
