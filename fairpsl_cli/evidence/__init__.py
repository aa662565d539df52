"""Evidence: pure data that pickles, and formulas over it."""
