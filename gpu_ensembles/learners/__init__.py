"""What members are, and how they are fitted."""
