"""The steps of `CleansedClassifier`."""
