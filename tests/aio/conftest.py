import pytest

import namzu_store


@pytest.fixture
def aio(store):
    """The awaited twin of `store`, whose checks then hold for it too."""
    return namzu_store.aio.Store(store)
