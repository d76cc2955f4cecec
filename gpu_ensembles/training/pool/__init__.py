"""Training the stacked pool of `RobustClassifier`."""
