"""The viewer: a local web site on the public API. It needs the extra `web`."""
