"""The files of a home: paths, reading, appending, locks and durability. No SQLite."""
