"""A module for each source. It turns files into events, and knows nothing of the store.

To add one, list its name in `dialects/sources.py` and write the module of that name, with a
`SOURCE` (see `source.py`). `events.py` has what it may say, `files.py` reads its files, and
`dialects/` its JSON.
"""
