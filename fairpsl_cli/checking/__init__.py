"""`check` and `ground`: everything but the solve."""
