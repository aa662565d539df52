"""Intervals, tests and measures of accuracy."""
