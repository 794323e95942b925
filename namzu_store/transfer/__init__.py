"""Bring history in and take it out."""

from namzu_store.transfer.exporters import ExportFormat, TextFormat
from namzu_store.transfer.exporting import export_bundle, export_parquet, export_text
from namzu_store.transfer.following import follow_source
from namzu_store.transfer.importing import SOURCES, SourceName, import_history, usual_place
from namzu_store.transfer.remembered import remembered_sources

__all__ = [
    "SOURCES",
    "ExportFormat",
    "SourceName",
    "TextFormat",
    "export_bundle",
    "export_parquet",
    "export_text",
    "follow_source",
    "import_history",
    "remembered_sources",
    "usual_place",
]
