"""The noise model, the audit and its report, and the classifiers that correct for noise."""
