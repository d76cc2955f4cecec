"""Decision trees on binned tables."""
