"""Parses text as numbers or dates, for frames and files alike."""
