"""Features that are too many for a dense matrix: those of sparse input, and of text."""
