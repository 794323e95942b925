"""A batch, and who is inside it."""

import threading
from contextvars import ContextVar

_entered: ContextVar[tuple["Batch", ...]] = ContextVar("batches", default=())


class Batch:
    """Its thread is inside it, and so is what that hands to others through `asyncio.to_thread`.

    Those inside take turns by `lock`, while the journal's own lock keeps the rest waiting.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.failure: BaseException | None = None
        self.is_open = True
        self._thread = threading.get_ident()
        _entered.set((*(batch for batch in _entered.get() if batch.is_open), self))

    @property
    def has_caller(self) -> bool:
        return self._thread == threading.get_ident() or self in _entered.get()
