"""Table files as people save them: bytes to cells, cells to values, and results back to a file."""
