"""Sampling, the training loops, out-of-bag scores and the choice of settings."""
