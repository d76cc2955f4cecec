"""Run `python -m benchmarks --help` in the checkout. docs/benchmarks.md has the results."""
