"""Solvers: from sparse rows to certified values."""
