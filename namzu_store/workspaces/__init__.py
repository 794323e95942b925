"""Folders for sessions to work in."""
