"""Copilot's tokens, which each release records in another way.

- New ones write a `session.usage_record` for each call.
- Earlier ones give only an answer's output, and sums by model when they shut down. The sums are of
  that run alone or, from some release on, of all runs.
- A compaction's call is in neither, only in its own line.

Its `cost` counts premium requests, not dollars.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from namzu_store.dialects import foreign
from namzu_store.format import spend
from namzu_store.format.spend import NOTHING, Spend
from namzu_store.transfer.importers.copilot.lines import Line


def spent(usage: object) -> Spend:
    """`inputTokens` includes the cache's. The first releases spelled a compaction's otherwise."""
    return spend.of_call(
        foreign.count(usage, "inputTokens") or foreign.count(usage, "input"),
        foreign.count(usage, "outputTokens") or foreign.count(usage, "output"),
        foreign.count(usage, "cacheReadTokens") or foreign.count(usage, "cachedInput"),
        foreign.count(usage, "cacheWriteTokens"),
        foreign.count(usage, "reasoningTokens"),
    )


def output_of(answer: dict[str, Any]) -> tuple[str | None, Spend]:
    """Nothing unless the answer names its model, from whose sum it must later be taken off."""
    model = foreign.name(answer, "model")
    return model, spend.of_call(0, foreign.count(answer, "outputTokens") if model else 0)


class Sums(msgspec.Struct, array_like=True):
    """Finds what a shutdown's sums have that no call has counted. It sees sub-agents' lines too.

    Its dicts are replaced, never changed, so that a shallow copy stays as it was.
    """

    has_records: bool = False
    outputs: dict[str, Spend] = {}
    totals: dict[str, Spend] = {}

    def note(self, line: Line) -> None:
        if line.type == "session.usage_record":
            self.has_records = True
        elif line.type == "session.resume":
            self.has_records, self.outputs = False, {}
        elif line.type == "assistant.message" and not self.has_records:
            model, output = output_of(line.data)
            if model and output.tokens:
                self.outputs = self.outputs | {model: self.outputs.get(model, NOTHING).plus(output)}

    def uncounted(self, shutdown: dict[str, Any]) -> Iterator[tuple[str, Spend]]:
        metrics = shutdown.get("modelMetrics")
        totals = {
            foreign.title(model)[:256]: spent(metric.get("usage"))
            for model, metric in (metrics.items() if isinstance(metrics, dict) else ())
            if isinstance(metric, dict)
        }
        before = self.totals if _is_cumulative(shutdown) else {}
        outputs, self.outputs, self.totals = self.outputs, {}, totals
        for model, total in () if self.has_records else totals.items():
            more = total.beyond(before.get(model, NOTHING)).beyond(outputs.get(model, NOTHING))
            if more.tokens:
                yield model, more


def _is_cumulative(shutdown: dict[str, Any]) -> bool:
    return "eventsFileSizeBytes" in shutdown
