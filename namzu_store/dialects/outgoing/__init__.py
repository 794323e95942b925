"""A conversation as a vendor's API takes it, whichever dialects it was stored in."""

from namzu_store.dialects.outgoing import anthropic, conversation, openai
from namzu_store.model import Body, MessageShape

_WRITERS = {"openai": openai.messages, "anthropic": anthropic.messages}


def shaped(bodies: list[Body], shape: MessageShape) -> list[Body]:
    return _WRITERS[shape](conversation.steps(bodies))
