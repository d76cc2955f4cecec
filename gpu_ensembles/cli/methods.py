"""The estimators that --method reaches."""

from typing import Any

from gpu_ensembles.catalogue import ESTIMATORS, estimator_class

# The first is the default.
METHODS = {entry.method: name for name, entry in ESTIMATORS.items() if entry.method}


def make_estimator(method: str, **parameters: Any) -> Any:
    """Parameters that are None, or that this estimator lacks, are passed over."""
    estimator = estimator_class(METHODS[method])()
    known = estimator.get_params(deep=False)
    return estimator.set_params(
        **{name: value for name, value in parameters.items() if name in known and value is not None}
    )
