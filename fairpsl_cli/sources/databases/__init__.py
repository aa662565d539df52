"""The rows of a read-only query on SQLite or PostgreSQL."""
