"""Decisions: from scores to fair yes/no outcomes."""
