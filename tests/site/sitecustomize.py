"""Every Python that a test starts notes it in a file when it discards an index."""

import os

if path := os.environ.get("NAMZU_TEST_DISCARDS"):
    import logging

    def note(record):
        if record.getMessage().startswith("discarding the index"):
            with open(path, "a") as file:
                print(record.getMessage(), file=file)
        return True

    logging.getLogger("namzu_store").addFilter(note)
