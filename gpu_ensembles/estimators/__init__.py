"""One file for each ensemble: validate once, then compose."""
