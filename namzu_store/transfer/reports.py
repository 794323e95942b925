"""Sums up an import."""

from collections import Counter

from namzu_store.model import ImportReport, Problem


def report_of(counts: Counter[str], problems: list[Problem]) -> ImportReport:
    listed = sorted(set(problems), key=lambda problem: (problem.log_path, problem.seq or 0))
    return ImportReport(
        counts["added"], counts["updated"], counts["unchanged"], counts["messages"], listed
    )
