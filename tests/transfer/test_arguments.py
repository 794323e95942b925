import threading

import pytest

from namzu_store import InvalidInputError, transfer

CALLS = {
    "the store": lambda store: transfer.export_text("home", "id"),
    "the format": lambda store: transfer.export_text(store, "id", ["html"]),
    "the ids": lambda store: transfer.export_bundle(store, 5, "b.tar.gz"),
    "the bundle's path": lambda store: transfer.export_bundle(store, None, 3),
    "the folder": lambda store: transfer.export_parquet(store, None),
    "the machine's name": lambda store: transfer.export_parquet(store, "out", machine=7),
    "the source": lambda store: transfer.follow_source(store, "x", stop=threading.Event()),
    "the path": lambda store: transfer.import_history(store, "codex", 3),
    "progress": lambda store: transfer.import_history(store, "codex", ".", progress=1),
    "stop": lambda store: transfer.follow_source(store, "codex", ".", stop=None),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_argument_of_the_wrong_type_is_refused_by_name(store, name):
    with pytest.raises(InvalidInputError, match=f"^{name} must be"):
        CALLS[name](store)
