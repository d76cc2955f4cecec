"""The model file: its records, checks and migrations."""
