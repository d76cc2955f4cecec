"""The estimators that --method reaches."""

from typing import Any

import gpu_ensembles

# The first is the default.
METHODS = {
    "robust": "RobustClassifier",
    "forest": "SubsampledForestClassifier",
    "cleansed": "CleansedClassifier",
    "adaboost": "AdaBoostClassifier",
    "vote-boosting": "VoteBoostingClassifier",
    "svm": "SVMEnsembleClassifier",
    "mlp": "MLPEnsembleClassifier",
    "pool": "HeterogeneousEnsembleClassifier",
    "class-switching": "ClassSwitchingClassifier",
    "rotation-forest": "RotationForestClassifier",
    "committee": "CommitteeClassifier",
    "output-codes": "OutputCodeClassifier",
    "bayesian-voting": "BayesianVotingClassifier",
}


def make_estimator(method: str, **parameters: Any) -> Any:
    """Parameters that are None, or that this estimator lacks, are passed over."""
    estimator = getattr(gpu_ensembles, METHODS[method])()
    known = estimator.get_params(deep=False)
    return estimator.set_params(
        **{name: value for name, value in parameters.items() if name in known and value is not None}
    )
