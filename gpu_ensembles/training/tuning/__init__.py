"""Choosing settings from out-of-bag or cross-validated votes."""
