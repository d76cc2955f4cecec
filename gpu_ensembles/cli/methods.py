"""The estimators that --method reaches."""

from typing import Any

from gpu_ensembles.catalogue import ESTIMATORS, estimator_class

# The first is the default.
METHODS = {entry.method: name for name, entry in ESTIMATORS.items() if entry.method}
# These can fit a table that stays on a cluster.
PARTITIONED_METHODS = ("robust", "forest")


def make_estimator(method: str, **parameters: Any) -> Any:
    """The method's estimator. Parameters that it lacks are ignored."""
    estimator = estimator_class(METHODS[method])()
    known = estimator.get_params(deep=False)
    return estimator.set_params(**{name: parameters[name] for name in parameters if name in known})
