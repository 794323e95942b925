"""The public API and its rules, on top of the logs and the index."""
