"""Says how to install an extra that a command needs."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports that need it."""
    try:
        yield
    except ImportError as error:  # also with a release that is too old
        if (error.name or "").startswith("namzu_store"):
            raise
        raise click.ClickException(
            f"this needs the extra {extra} ({error}). Install it with:\n"
            f"  {shlex.quote(sys.executable)} -m pip install 'namzu-store[{extra}]'"
        ) from None
