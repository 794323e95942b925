"""Sessions with their turns and transcripts, as one JSON value."""

from collections.abc import Iterable, Iterator

from namzu_store import values
from namzu_store.model import TreeNode
from namzu_store.render.transcript import Transcript


def parts(
    nodes: list[TreeNode], shown: list[TreeNode], transcripts: Iterable[Transcript]
) -> Iterator[str]:
    for number, (node, turns, entries, annotations) in enumerate(transcripts):
        facts = {
            "session": node.session,
            "total_tokens": node.total_tokens,
            "total_cost": node.total_cost,
            "turns": turns,
            "annotations": annotations,
        }
        yield ",\n" if number else '{"sessions":[\n'
        yield values.dumps(facts).decode()[:-1] + ',"entries":['
        for count, entry in enumerate(entries):
            yield (",\n" if count else "\n") + values.dumps(entry).decode()
        yield "]}"
    yield "\n]}\n"
