"""Questions that the rows answer."""
