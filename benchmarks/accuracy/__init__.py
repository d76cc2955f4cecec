"""Errors, probabilities and flags, on tables whose true labels are known."""
