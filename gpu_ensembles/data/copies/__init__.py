"""Finding rows that were entered more than once, so that no row is judged by its own copy."""
