"""The damage that the index knows of, and what to run."""

import shlex

from starlette.responses import Response

from namzu_store import Problem
from namzu_store.web.visit import Visit

_ROWS = 200
_REPAIRED = (
    "broken_chain", "line_too_long", "too_deep", "crlf", "bom", "empty_log", "no_session_started",
)  # fmt: skip
_ADVICE = {
    "newer_format": "Upgrade namzu-store to read it.",
    "bad_spill": "Only that record is lost. A backup of the file brings it back.",
    "bad_record": "Only that record is lost.",
    "duplicate": "Move away the file that you do not want.",
    "cycle": "The lowest id is listed as the root.",
}


def _session_id(problem: Problem) -> str | None:
    name = problem.log_path.rpartition("/")[2]
    return name.removesuffix(".jsonl") if name.endswith(".jsonl") and len(name) == 42 else None


def _remedy(problem: Problem) -> tuple[str, str | None]:
    """Advice, and a command."""
    if problem.kind in _REPAIRED:
        named = _session_id(problem) or problem.log_path.split("/")[1]
        return (
            "To keep all that can be read, run",
            f"repair {'-- ' * named.startswith('-')}{shlex.quote(named)}",
        )
    if problem.kind == "legacy_layout":
        return "To bring it over, run", "import legacy"
    return _ADVICE.get(problem.kind, "What can be read is listed."), None


def page(visit: Visit) -> Response:
    problems = visit.site.problems()
    rows = [(problem, _session_id(problem), *_remedy(problem)) for problem in problems[:_ROWS]]
    return visit.page("problems.html", rows=rows, more=len(problems) - len(rows))
