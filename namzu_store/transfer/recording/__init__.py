"""Writes what a source gives into the home. `sessions.py` chooses how."""
