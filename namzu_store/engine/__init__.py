"""One locked log, finding a session, the home's lock, and reading a log back."""

from typing import TYPE_CHECKING

from namzu_store import lazy

if TYPE_CHECKING:
    from namzu_store.engine import (
        annotations,
        answers,
        checkpoints,
        details,
        excerpts,
        family,
        following,
        project_log,
        reading,
        replay,
        running_turn,
        saved,
        tools,
        transcript,
        writer,
    )

    __all__ = [
        "annotations",
        "answers",
        "checkpoints",
        "details",
        "excerpts",
        "family",
        "following",
        "project_log",
        "reading",
        "replay",
        "running_turn",
        "saved",
        "tools",
        "transcript",
        "writer",
    ]
else:
    __getattr__ = lazy.submodules(__name__)
