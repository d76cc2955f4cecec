"""Why a row is suspect: the rows most like it, and the columns that speak against its label."""
