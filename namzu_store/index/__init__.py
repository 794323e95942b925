"""index.sqlite: records to rows, keeping them fresh, and queries. Never writes a log."""
