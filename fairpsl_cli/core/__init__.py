"""What every stage shares: errors, limits, tolerances, options, the journal and the embedded database."""
