"""Networks of one hidden layer, trained and evaluated many at a time."""
