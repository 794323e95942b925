import pytest


@pytest.fixture
def long_logs(monkeypatch):
    """A log is checked whole unless it is long."""
    monkeypatch.setattr("namzu_store.engine.journals.CHECKED_WHOLE_UP_TO", 16 << 10)


@pytest.fixture(params=[False, True], ids=["whole", "from bookmarks"])
def either_reading(request, monkeypatch):
    """Only long logs get a bookmark, unless it is forced."""
    if request.param:
        monkeypatch.setattr("namzu_store.transfer.recording.bookmarks._WORTH_KEEPING", 0)
