"""Which parts of a message are shown and found."""

from tests.logs import Log
from tests.support import say, shown


def found(store, *words):
    return [word for word in words if store.search(word)]


def test_encrypted_reasoning_is_neither_shown_nor_found(reader, home):
    blocks = [
        {"type": "thinking", "text": "pondering", "encrypted": "cipher", "signature": "sealed"},
        {"type": "redacted_thinking", "encrypted": "cipher"},
    ]
    log = Log(home)
    log.say("yes", reasoning=[*blocks, {"encrypted": "cipher"}])
    log.say(blocks[:1])
    log.say([{"encrypted": "plainly"}], "tool", toolCallId="c")
    assert shown(reader, log.id)[:3] == [
        ("reasoning", "pondering"),
        ("answer", "yes"),
        ("reasoning", "pondering"),
    ]
    assert found(reader, "pondering", "cipher", "sealed", "plainly") == ["pondering", "plainly"]


PARTS = [
    {"id": "first", "text": "Checking the ledger.", "phase": "commentary"},
    {"id": "second", "text": "It balances.", "phase": "final_answer"},
]


def test_commentary_is_shown_and_found_and_the_answer_only_once(reader, home):
    log = Log(home)
    log.start("well?")
    log.say("It balances.", textParts=PARTS)
    log.end(result="It balances.")
    assert shown(reader, log.id)[1:] == [("answer", "Checking the ledger.\n\nIt balances.")]
    assert found(reader, "ledger", "commentary", "second") == ["ledger"]
    assert len(reader.search("balances")) == 1


def test_parts_that_a_replacement_left_behind_stay_hidden(reader, home):
    log = Log(home)
    target = log.say("It balances.", textParts=PARTS)
    log.add("message_replaced", targetMessageId=target, content=say("Blocked.", textParts=PARTS))
    assert shown(reader, log.id) == [("answer", "Blocked.")]
    assert found(reader, "ledger", "balances", "blocked") == ["blocked"]


def test_attachments_are_marked_and_found_by_name_without_their_bytes(reader, home):
    log = Log(home)
    attachments = [
        {"data": "cGl4ZWxz", "mediaType": "image/png"},
        {"type": "document", "data": "cGFnZXM", "mediaType": "text/plain", "name": "lease.txt"},
        {"type": "stored", "kind": "image", "ref": "opaque", "name": "floorplan"},
        7,
    ]
    log.say("See these.", "user", attachments=attachments)
    marks = "[image]\n[document: lease.txt]\n[image: floorplan]"
    assert shown(reader, log.id) == [("prompt", f"See these.\n{marks}")]
    words = "lease", "floorplan", "cGl4ZWxz", "cGFnZXM", "opaque"
    assert found(reader, *words) == ["lease", "floorplan"]
