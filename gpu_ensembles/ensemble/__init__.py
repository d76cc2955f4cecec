"""Sampling, the training loops, vote tallies and out-of-bag selection."""
