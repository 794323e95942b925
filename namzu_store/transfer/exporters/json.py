"""Sessions with their turns and transcripts, as one JSON value."""

from collections.abc import Iterator

from namzu_store import values
from namzu_store.api.view import View
from namzu_store.model import TreeNode
from namzu_store.transfer.transcripts import entries_of


def parts(store: View, nodes: list[TreeNode], shown: list[TreeNode]) -> Iterator[str]:
    for number, node in enumerate(shown):
        facts = {
            "session": node.session,
            "total_tokens": node.total_tokens,
            "total_cost": node.total_cost,
            "turns": store.turns(node.session.id),
        }
        yield ",\n" if number else '{"sessions":[\n'
        yield values.dumps(facts).decode()[:-1] + ',"entries":['
        for count, entry in enumerate(entries_of(store, node.session)):
            yield (",\n" if count else "\n") + values.dumps(entry).decode()
        yield "]}"
    yield "\n]}\n"
