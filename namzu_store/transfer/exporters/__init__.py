"""A module for each format, named for it. A text format's has `parts(store, nodes, shown)`."""

from typing import Literal

TextFormat = Literal["markdown", "json", "html"]
"""A format that `export_text` writes."""

ExportFormat = Literal[TextFormat, "bundle", "parquet"]
"""Any format that history can be exported in."""
