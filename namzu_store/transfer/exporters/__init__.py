"""A module for each format, named for it.

A text format's has `parts(nodes, shown, transcripts)`: a tree, those of its nodes that are
written out, and their transcripts.
"""

from typing import Literal

TextFormat = Literal["markdown", "json", "html"]
"""A format that `export_text` writes."""

ExportFormat = Literal[TextFormat, "bundle", "parquet"]
"""Any format that history can be exported in."""
