"""Discovery: the search for groups that are treated worst."""
