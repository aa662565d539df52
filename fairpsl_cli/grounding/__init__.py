"""Grounding: from rules and evidence to sparse rows."""
