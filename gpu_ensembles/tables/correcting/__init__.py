"""Writing a copy of a user's file in which only some cells of the label column differ."""
