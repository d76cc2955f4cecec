"""Finds duplicate and near-duplicate rows, whose labels must not leak into each other's scores."""
