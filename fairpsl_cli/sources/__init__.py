"""Sources: from files, frames and databases to evidence, rules and patterns."""
