"""Rules and formulas: from text to checked syntax trees, and back."""
