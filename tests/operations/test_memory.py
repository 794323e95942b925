"""Notes in memory."""

import pytest

from namzu_store import InvalidInputError, NotFoundError
from tests.support import output, python


def test_memory(store, home):
    money = store.memory.create("Money", "Use Decimal, café", tags=["style"], metadata={"a": [1]})
    store.memory.create("Dates", "{}", summary="use UTC", format="json")
    with pytest.raises(InvalidInputError, match="not JSON"):
        store.memory.create("Bad", "{", format="json")

    def titles(*given, **named):
        page = store.memory.list(*given, **named)
        return [note.title for note in page.notes], page.total

    assert titles("use", limit=1) == (["Dates"], 2)
    assert titles("cafe decimal") == titles(tags=["style"]) == (["Money"], 1)
    updated = store.memory.update(money.id, status="archived")
    assert store.memory.get(money.id) == updated and updated.metadata == {"a": [1]}
    assert (titles(), titles(status="archived")) == ((["Dates"], 1), (["Money"], 1))
    assert (store.memory.delete(money.id), store.memory.delete(money.id)) == (True, False)
    with pytest.raises(NotFoundError):
        store.memory.update(money.id, title="x")
    code = "print(*(store.memory.create('n', str(n)).id for n in range(10)))"
    made = [id for racer in [python(code, home) for _ in range(4)] for id in output(racer).split()]
    assert all(store.memory.get(id) for id in made) and titles()[1] == 41
