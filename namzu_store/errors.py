"""Every error that the library raises. Each carries its facts as attributes."""

from collections.abc import Callable
from typing import Any


class NamzuError(Exception):
    """The base of all errors of this package."""

    def __init__(self, message: str, **facts: object) -> None:
        super().__init__(message)
        self.__dict__.update(facts)


class InvalidInputError(NamzuError, ValueError):
    """An argument cannot be stored or understood. Nothing was written."""


class NotFoundError(NamzuError, LookupError):
    """The session, project, thread, note or checkpoint does not exist."""


class AmbiguousIdError(InvalidInputError):
    """A shortened id fits more than one session."""

    candidates: list[str]
    """The ids that fit."""


class StorageError(NamzuError):
    """The disk or the index failed. A log is left as it was before the call."""

    path: str
    """The file or folder concerned."""


class DamagedDataError(NamzuError):
    """A log, spill, checkpoint or bundle is not what was written."""

    path: str
    """The file or folder concerned."""
    seq: int | None = None
    """The number of the damaged line, if it is a log."""


class LogRewrittenError(DamagedDataError):
    """A repair or an import numbered a log anew while it was read. It is sound: start again."""


class NewerFormatError(NamzuError):
    """The data was written by a later release."""

    found: object
    """The version that the data has."""
    supported: int
    """The highest version that this release reads."""


class SessionBusyError(NamzuError):
    """Another writer has the session, or has taken it over."""

    session_id: str
    """The session that is busy."""
    holder: str
    """Who has it, as the lease names them."""


class NotErasedError(NamzuError):
    """A redaction did all that it could, and the text may be left in some places."""

    unreached: dict[str, str]
    """Why, by the session's id or the file's path in the home."""
    sessions: tuple[str, ...]
    """The ids of those that were changed."""


class ClosedError(NamzuError):
    """The store or writer was closed, or belongs to the process before a fork."""


class QueryError(NamzuError):
    """SQL was wrong, not read-only, or too slow."""


class TenantIsolationError(NamzuError):
    """The id belongs to another tenant."""

    resource: str
    """What was asked for."""


class WorkspaceError(NamzuError):
    """A workspace could not be made, read or disposed of."""


class RefusedError(NamzuError):
    """A rule forbids the operation. Nothing was changed."""

    reason: str
    """A short fixed word, for programs."""
    blockers: tuple[str, ...] = ()
    """The ids that are in the way."""


class TurnStateError(RefusedError):
    """The state of the session's turn does not allow the call."""


class LimitExceededError(RefusedError):
    """A project's depth, width or intervention depth would be passed."""

    limit: int
    """The project's limit."""
    needed: int
    """What the call would have brought it to."""


class VersionConflictError(RefusedError):
    """The session changed owner since the caller looked."""

    expected: int
    """The version that the caller gave."""
    actual: int
    """The version that the session has."""


class SessionAlreadySummarizedError(RefusedError):
    """The session has another summary."""

    summary_id: str
    """The id of the summary that it has."""


class MutationNotApplicableError(RefusedError):
    """A replay tried to answer a tool call that is not pending."""

    pending: list[str]
    """The ids of the calls that are pending."""


warning_filters: list[Callable[[Any], bool]] = []
"""Filters for the logger, from a program that loads `logging` only if there is a warning."""


def warn(message: str) -> None:
    """Tell of something that did not stop the call, on the `namzu_store` logger."""
    import logging  # a tenth of the start-up of `ls`

    logger = logging.getLogger("namzu_store")
    for warning_filter in warning_filters:
        logger.addFilter(warning_filter)  # does nothing the second time
    logger.warning("%s", message)
