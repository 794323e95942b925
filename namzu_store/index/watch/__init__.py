"""Syncs logs as they change."""
