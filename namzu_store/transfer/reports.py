"""Sums up an import."""

from collections import Counter

from namzu_store.model import ImportReport, Problem


def report_of(
    counts: Counter[str], problems: list[Problem], unknown: Counter[str] | None = None
) -> ImportReport:
    listed = sorted(set(problems), key=lambda problem: (problem.log_path, problem.seq or 0))
    sessions = counts["added"], counts["updated"], counts["unchanged"]
    kinds = dict(sorted((unknown or {}).items()))
    return ImportReport(*sessions, counts["messages"], listed, kinds, counts["deleted"])
