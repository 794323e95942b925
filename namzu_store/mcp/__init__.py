"""Serves the history to agents over the Model Context Protocol. Only `server.py` needs the SDK."""
