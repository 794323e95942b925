"""Which ids a walk of the home saw, so that the next unknown id need not cost another."""

import time

from namzu_store.log import layout, scan

FEW_PROJECTS = 32
_FEW_LOGS = 64
_WALKING_SHARE = 0.02  # of the time, at most
_SHORTEST_TERM = 1.0
_MINTED_EARLY = 0.05


class Census:
    """Our own writers leave a hint of each new log, so this can only miss other programs'."""

    def __init__(self, home: str) -> None:
        self.taken_at, began = time.time(), time.monotonic()
        self.files = scan.whole_home(home).files
        ended = time.monotonic()
        self._expires = ended + max(_SHORTEST_TERM, (ended - began) / _WALKING_SHARE)
        self._seen: set[int] = set()
        self._deleted: set[str] = set()
        self.projects = 0
        for path in self.files:
            if path.endswith(layout.PROJECT_FILE):
                self.projects += 1
            else:
                self._seen.add(hash(path[path.rfind("/") + 1 :][:36].lower()))

    def take_files(self) -> scan.Listing:
        """The walk's listing, once: it is too large to keep."""
        files, self.files = self.files, {}
        return files

    def deleted(self, session_id: str) -> None:
        self._deleted.add(session_id)

    def rules_out(self, session_id: str) -> bool:
        if len(self._seen) <= _FEW_LOGS or time.monotonic() > self._expires:
            return False
        if session_id in self._deleted:
            return True
        return hash(session_id) not in self._seen and not self._is_younger(session_id)

    def _is_younger(self, session_id: str) -> bool:
        """A version 7 id holds the time at which it was made."""
        minted = int(session_id[:8] + session_id[9:13], 16) / 1000
        return session_id[14] == "7" and self.taken_at - _MINTED_EARLY < minted <= time.time()
