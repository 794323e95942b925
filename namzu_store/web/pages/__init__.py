"""A file for each page of the viewer. Each is a function from a `Visit` to a response."""
