"""Older and newer versions of our own records."""

import pytest

from namzu_store import NewerFormatError
from namzu_store.format.facts import Schema


def test_older_records_are_migrated_step_by_step_and_newer_ones_refused():
    steps = {1: lambda data: {"name": data["title"]}, 2: lambda data: data | {"tags": []}}
    schema = Schema(3, steps)
    assert schema.read("x", {"title": "a"}) == schema.read("x", {"schemaVersion": 2, "name": "a"})
    assert schema.read("x", {"title": "a"}) == {"name": "a", "tags": []}
    with pytest.raises(NewerFormatError, match="upgrade") as error:
        schema.read("x", {"schemaVersion": 4})
    assert (error.value.found, error.value.supported) == (4, 3)
    with pytest.raises(ValueError, match="version 2"):
        Schema(3, {1: steps[1]})
