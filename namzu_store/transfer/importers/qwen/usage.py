"""Qwen Code's tokens. Most calls are written twice: as telemetry, and with their answer.

Only telemetry has the calls that made no answer, such as those that keep its memory. A parent's
telemetry also has the calls of its sub-agents.
"""

import os
import re
from typing import Any, Literal

import msgspec

from namzu_store.dialects import foreign, google
from namzu_store.format import spend
from namzu_store.format.spend import Spend

_IN_ANSWERS = (
    "promptTokenCount", "candidatesTokenCount", "cachedContentTokenCount", "thoughtsTokenCount",
    "totalTokenCount",
)  # fmt: skip
_IN_TELEMETRY = (
    "input_token_count", "output_token_count", "cached_content_token_count",
    "thoughts_token_count", "total_token_count",
)  # fmt: skip
_REMEMBERED = 8
_PROMPT_OF_AN_AGENT = re.compile(r"[^#]+#[^#]+#\d+")

Origin = Literal["answer", "telemetry"]


def spent(given: object, origin: Origin) -> Spend:
    names = _IN_ANSWERS if origin == "answer" else _IN_TELEMETRY
    return spend.of_call(**google.usage(*(foreign.count(given, n) for n in names))._asdict())


class Repeats(msgspec.Struct, array_like=True):
    """The two share no id, so they are paired by their counts, whichever comes first."""

    unpaired: tuple[tuple[Origin, int, int], ...] = ()

    def is_new(self, used: Spend, origin: Origin) -> bool:
        other = "answer" if origin == "telemetry" else "telemetry", used.prompt, used.completion
        if other not in self.unpaired:
            self.unpaired = (*self.unpaired[-_REMEMBERED:], (origin, used.prompt, used.completion))
            return True
        place = self.unpaired.index(other)
        self.unpaired = self.unpaired[:place] + self.unpaired[place + 1 :]
        return False


def is_of_an_agent(event: dict[str, Any]) -> bool:
    prompt = foreign.text(event, "prompt_id") or ""
    return bool(event.get("subagent_name") or _PROMPT_OF_AN_AGENT.fullmatch(prompt))


def has_own_file(event: dict[str, Any], folder: str) -> bool:
    """Whether a sub-agent's call counts in its own session. Earlier releases do not say whose."""
    agent = foreign.text(event, "subagent_id")
    if agent is None:
        return os.path.isdir(folder)
    return os.path.isfile(f"{folder}/agent-{re.sub(r'[^a-zA-Z0-9_-]', '_', agent)}.jsonl")
