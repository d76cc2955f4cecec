"""From users' tables to arrays and bins."""
