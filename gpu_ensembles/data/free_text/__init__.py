"""Recognises columns of free text, and turns them into features. No label plays a part."""
