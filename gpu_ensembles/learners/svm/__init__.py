"""Support vector machines with an RBF kernel, fitted and applied many at a time."""
