"""The table of estimators, behind the public names, `--method`, the model file and the tests.

It imports none of them, so that the command's --help need not wait for scikit-learn.
"""

import importlib
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """An estimator's module within the package, and its name for `--method` if it has one.

    `predicts_by_vote` says that a `Predictor` with its fitted attributes predicts just as it does.
    """

    module: str
    method: str | None = None
    predicts_by_vote: bool = True


# The class names are part of the model file's format, and `load` builds no other estimators.
# The first is the default method.
ESTIMATORS = {
    "RobustClassifier": Entry("estimators.robust", "robust"),
    "SubsampledForestClassifier": Entry("estimators.forest", "forest"),
    "SubsampledBaggingClassifier": Entry("estimators.bagging"),
    "CleansedClassifier": Entry("estimators.cleansed", "cleansed", False),
    "AdaBoostClassifier": Entry("estimators.adaboost", "adaboost"),
    "VoteBoostingClassifier": Entry("estimators.vote_boosting", "vote-boosting"),
    "GradientBoostingClassifier": Entry("estimators.gradient_boosting", "gradient-boosting"),
    "SVMEnsembleClassifier": Entry("estimators.svm", "svm", False),
    "MLPEnsembleClassifier": Entry("estimators.mlp", "mlp"),
    "HeterogeneousEnsembleClassifier": Entry("estimators.heterogeneous", "pool"),
    "ClassSwitchingClassifier": Entry("estimators.class_switching", "class-switching"),
    "RotationForestClassifier": Entry("estimators.rotation_forest", "rotation-forest"),
    "CommitteeClassifier": Entry("estimators.committee", "committee"),
    "OutputCodeClassifier": Entry("estimators.output_codes", "output-codes", False),
    "BayesianVotingClassifier": Entry("estimators.bayesian_voting", "bayesian-voting"),
}


def estimator_class(name: str) -> Any:
    return getattr(importlib.import_module(f"gpu_ensembles.{ESTIMATORS[name].module}"), name)


def is_listed(value: object) -> bool:
    """Whether this is one of these estimators, and not a subclass or a namesake of one."""
    kind = type(value)
    return kind.__name__ in ESTIMATORS and estimator_class(kind.__name__) is kind
