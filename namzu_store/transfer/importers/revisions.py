"""For sources that change a message where it stands, so that only its content tells what is new."""

import zlib

from namzu_store.dialects import foreign
from namzu_store.transfer.importers.events import Message


def revisable(message: Message, ending: str = "") -> Message:
    """Keeps the message's key as its `message_key`, and gives it one that follows its content.

    A turn can end only after a record of the same import, so its last message names the `ending`.
    """
    checksum = zlib.crc32(foreign.likeness(message.body).encode())
    message.message_key = message.message_key or message.key
    message.key = f"{message.message_key} {checksum:x} {ending}"
    return message
