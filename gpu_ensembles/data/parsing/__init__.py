"""Columns of text as numbers, dates or categories, for frames and files alike."""
