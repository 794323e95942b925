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


class StorageError(NamzuError):
    """The disk or the index failed. A log is left as it was before the call."""

    path: str


class DamagedDataError(NamzuError):
    """A log, spill, checkpoint or bundle is not what was written."""

    path: str
    seq: int | None = None


class NewerFormatError(NamzuError):
    """The data was written by a later release."""

    found: object
    supported: int


class SessionBusyError(NamzuError):
    """Another writer has the session, or has taken it over."""

    session_id: str
    holder: str


class ClosedError(NamzuError):
    """The store or writer was closed, or belongs to the process before a fork."""


class QueryError(NamzuError):
    """SQL was wrong, not read-only, or too slow."""


class TenantIsolationError(NamzuError):
    """The id belongs to another tenant."""

    resource: str


class WorkspaceError(NamzuError):
    """A workspace could not be made, read or disposed of."""


class RefusedError(NamzuError):
    """A rule forbids the operation. Nothing was changed.

    `reason` is a short fixed word for programs, and `blockers` the ids in the way.
    """

    reason: str
    blockers: tuple[str, ...] = ()


class TurnStateError(RefusedError):
    """The state of the session's turn does not allow the call."""


class LimitExceededError(RefusedError):
    """A project's depth, width or intervention depth would be passed."""

    limit: int
    needed: int


class VersionConflictError(RefusedError):
    """The session changed owner since the caller looked."""

    expected: int
    actual: int


class SessionAlreadySummarizedError(RefusedError):
    """The session has another summary."""

    summary_id: str


class MutationNotApplicableError(RefusedError):
    """A replay tried to answer a tool call that is not pending."""

    pending: list[str]


warning_filters: list[Callable[[Any], bool]] = []
"""Filters for the logger, from a program that loads `logging` only if there is a warning."""


def warn(message: str) -> None:
    """Tell of something that did not stop the call, on the `namzu_store` logger."""
    import logging  # a tenth of the start-up of `ls`

    logger = logging.getLogger("namzu_store")
    for warning_filter in warning_filters:
        logger.addFilter(warning_filter)  # does nothing the second time
    logger.warning("%s", message)
