"""A passage's score for a search, and its row in `_words`, which tells how high that can be.

A score depends on its passage alone. FTS5's own bm25 uses counts over the whole table, which
would let other tenants' text, and the history of the index, change an answer.

Titles and prompts are sorted into tiers by the score of their most repeated word, and each tier has
a range of rows. So a search can read the matches from the top tier down, and stop when none of the
rest can be among the best. All other passages are in tier 0.
"""

from namzu_store.index import words
from namzu_store.index.passages import ANSWER, PROMPT, REPLACEMENT, TITLE

POINTS = 10_000  # to a score of 1: whole numbers make a cursor's place exact
AS_TYPED = 10
"""Added to the score of a passage that has the terms as typed. Without it a score is under 7."""
POINTS_A_TIER = 1000
ROWS_A_TIER = 1 << 35

# BM25's term-frequency part, weighted by kind.
_WEIGHTS = {TITLE: 3.0, PROMPT: 1.5, ANSWER: 1.25, REPLACEMENT: 1.25}
_K1, _B, _TYPICAL_LENGTH = 1.2, 0.75, 400
_LONGEST_COUNTED = 50_000

# SQL over `_passages p`, and `m.count`: how often a term stands there, on average.
ROW = f"p.id + p.tier * {ROWS_A_TIER}"
POINTS_OF_MATCH = f"""CAST({POINTS}
    * CASE p.kind {" ".join(f"WHEN {kind} THEN {w}" for kind, w in _WEIGHTS.items())} ELSE 1.0 END
    * m.count * {_K1 + 1} / (m.count + {_K1} * (1 - {_B} + {_B} * p.length / {_TYPICAL_LENGTH}))
AS INTEGER)"""


def tier(kind: int, length: int, normal: str) -> int:
    """No word of a title or prompt scores more than its tier times `POINTS_A_TIER`."""
    if kind not in (TITLE, PROMPT):
        return 0
    count = length
    if length <= _LONGEST_COUNTED:
        count = words.most_repeats(normal)
    damping = _K1 * (1 - _B + _B * length / _TYPICAL_LENGTH)
    return 1 + int(POINTS * _WEIGHTS[kind] * count * (_K1 + 1) / (count + damping)) // POINTS_A_TIER
