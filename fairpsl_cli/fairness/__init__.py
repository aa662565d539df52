"""Fairness: from a spec to groups, constraints and measures."""
