"""Output: tables, result folders and summaries."""
