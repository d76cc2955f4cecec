"""Fitted models, as flat host arrays that predict on any device."""
