"""Typed, unrounded tables, and the one schema by which a results folder is written and read."""
