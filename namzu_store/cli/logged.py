"""Shows the library's logged warnings, without loading `logging` for a command that has none."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from namzu_store.cli import terminal


def show_warnings() -> None:
    if "logging" in sys.modules:
        _add_handler()
    else:
        sys.meta_path.insert(0, _LoggingFinder())


def _add_handler() -> None:
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            terminal.note(f"warning: {terminal.flat(record.getMessage())}")

    logging.getLogger("namzu_store").addHandler(Handler(logging.WARNING))


class _LoggingFinder:
    """Adds the handler when something imports `logging`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "logging" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _LoggingLoader(name, spec.loader.path)
        return spec


class _LoggingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _add_handler()
