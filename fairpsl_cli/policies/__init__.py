"""`policy` and `infer --policy`: a rule fitted on past people, and applied to new ones."""
