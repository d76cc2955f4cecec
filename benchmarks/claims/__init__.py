"""Tests of the claims of the thesis."""
