"""Copilot's tokens, which each release records in another way.

- New ones write a `session.usage_record` for each call.
- Earlier ones give only an answer's output, and sums by model when they shut down. The sums are of
  that run alone (1.0.64), or of all runs (1.0.70).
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


def _output_tokens(answer: dict[str, Any]) -> int:
    """An answer may be several lines, of which the last one counts."""
    is_last = foreign.count(answer, "chunkIndex") + 1 >= foreign.count(answer, "chunkCount")
    return foreign.count(answer, "outputTokens") if is_last else 0


def output_of(answer: dict[str, Any]) -> tuple[str | None, Spend]:
    """Nothing unless the answer names its model, from whose sum it must later be taken off."""
    model = foreign.name(answer, "model")
    return model, spend.of_call(0, _output_tokens(answer) if model else 0)


class Sums(msgspec.Struct, array_like=True):
    """Finds what a shutdown's sums have that no call has counted. It sees sub-agents' lines too.

    Its dicts are replaced, never changed, so that a shallow copy stays as it was.
    """

    has_records: bool = False
    outputs: dict[str, int] = {}
    """The output of the answers since the last shutdown, by their model (empty if unnamed)."""
    totals: dict[str, Spend] = {}

    def note(self, line: Line) -> None:
        if line.type == "session.usage_record":
            self.has_records = True
        elif line.type == "session.resume":
            self.has_records, self.outputs = False, {}
        elif line.type == "assistant.message" and not self.has_records:
            model = foreign.name(line.data, "model") or ""
            output = self.outputs.get(model, 0) + _output_tokens(line.data)
            self.outputs = self.outputs | {model: output}

    def uncounted(self, shutdown: dict[str, Any]) -> Iterator[tuple[str, Spend]]:
        metrics = shutdown.get("modelMetrics")
        totals = {
            foreign.title(model)[:256]: spent(metric.get("usage"))
            for model, metric in (metrics.items() if isinstance(metrics, dict) else ())
            if isinstance(metric, dict)
        }
        before = self.totals if self._are_cumulative(totals) else {}
        outputs, self.outputs, self.totals = self.outputs, {}, totals
        for model, total in () if self.has_records else totals.items():
            more = total.beyond(before.get(model, NOTHING))
            output = min(more.completion, outputs.get(model, 0))
            if more.tokens > output:
                yield model, more.minus(spend.of_call(0, output))

    def _are_cumulative(self, totals: dict[str, Spend]) -> bool:
        """No field says so, but then they have the earlier output beside that of this run."""
        if any(old.beyond(totals.get(model, NOTHING)).tokens for model, old in self.totals.items()):
            return False
        earlier = sum(total.completion for total in self.totals.values())
        beside = sum(total.completion for total in totals.values()) - sum(self.outputs.values())
        return beside >= earlier / 2
