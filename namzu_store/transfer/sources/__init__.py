"""One module for each program whose history can be imported. See `events.Source`."""
