"""A turn names its model when it starts, but transcripts name it only with the first answer."""

from collections.abc import Iterator

from namzu_store.transfer.importers.events import (
    Event,
    Message,
)

_HELD_BACK = 200


def with_models(events: Iterator[Event]) -> Iterator[Event]:
    """Give messages the model of the answer that follows them, or else of the one before."""
    waiting: list[Event] = []
    model: str | None = None

    def release() -> Iterator[Event]:
        for event in waiting:
            if isinstance(event, Message):
                event.model = model
            yield event
        waiting.clear()

    for event in events:
        waiting.append(event)
        answered = isinstance(event, Message) and event.model
        if answered or len(waiting) >= _HELD_BACK:
            model = answered or model
            yield from release()
    yield from release()
