"""Checks a whole home."""

from namzu_store.engine.home import Home
from namzu_store.index import verify as index
from namzu_store.log import sweep
from namzu_store.model import Problem, Progress


def verify(home: Home, progress: Progress | None) -> list[Problem]:
    sweep.warn_on_verify(home.path)
    return index.verify(home.index, progress)
