"""Seeded example projects."""
