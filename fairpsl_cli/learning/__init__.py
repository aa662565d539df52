"""`learn`: rule weights that fit the truth."""
