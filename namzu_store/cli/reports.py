"""Prints what a command did, and the problems that it met."""

import time
from collections.abc import Callable, Mapping, Sequence

from namzu_store import ImportReport, Problem, SyncReport, View
from namzu_store.cli import terminal
from namzu_store.render.text import counted, flat

_NAMED_KINDS = 20


def describe(problem: Problem) -> str:
    line = f":{problem.seq}" if problem.seq else ""
    return flat(f"{problem.log_path}{line}: {problem.kind}: {problem.detail}")


def warn_of(problems: Sequence[Problem], most: int = 20) -> None:
    for problem in problems[:most]:
        terminal.note(f"warning: {describe(problem)}")
    if len(problems) > most:
        terminal.note(
            f"warning: {len(problems) - most:,} more problems; `namzu-index verify` lists them"
        )


def index_and_report(run: Callable[..., SyncReport], as_json: bool) -> None:
    began = time.monotonic()
    with terminal.progress_bar("Indexing") as progress:
        report = run(progress=progress)
    warn_of(report.problems)
    if as_json:
        terminal.print_json(report)
        return
    read = f"{counted(report.files_read, 'file')} ({report.bytes_read / 1e6:,.1f} MB)"
    took = time.monotonic() - began
    terminal.say(f"{counted(report.sessions, 'session')} indexed; read {read} in {took:.2f} s")


def import_summary(report: ImportReport) -> str:
    return (
        f"{counted(report.added, 'session')} added, {report.updated:,} updated, "
        f"{report.unchanged:,} unchanged; {counted(report.messages, 'new message')}; "
        f"{len(report.unreadable):,} unreadable"
    )


def warn_of_unknown(source: str, unknown: Mapping[str, int]) -> None:
    if unknown:
        commonest = sorted(unknown.items(), key=lambda kind: -kind[1])
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in commonest[:_NAMED_KINDS])
        lines = counted(sum(unknown.values()), "line")
        more = ", …" * (len(unknown) > _NAMED_KINDS)
        terminal.note(
            flat(f"warning: {source}: passed over {lines} of unknown kind: {kinds}{more}")
        )


def report_change(view: View, session_id: str, as_json: bool, said: str) -> None:
    terminal.print_json(view.get(session_id)) if as_json else terminal.say(said)
