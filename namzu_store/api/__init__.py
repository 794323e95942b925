"""The public classes. They check arguments, call an operation or a query, and carry the docs."""
