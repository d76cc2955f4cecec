"""The GPU check. Times run from host arrays to host results."""
