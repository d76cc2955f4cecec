"""Finding wrong labels: the function, its result and the report."""
