"""The forest and the audit beside every peer, on every kind of input."""
