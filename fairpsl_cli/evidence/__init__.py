"""Evidence: from files to integer-coded relations in DuckDB."""
