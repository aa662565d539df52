"""`evaluate`: accuracy against the truth."""
