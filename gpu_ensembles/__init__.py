"""Ensembles for tables whose labels are partly wrong, on the GPU and the CPU."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0.dev0"

# Names are imported on first use, so that the command's --help need not wait for scikit-learn.
_HOMES = {
    "SubsampledBaggingClassifier": "estimators.bagging",
    "SubsampledForestClassifier": "estimators.forest",
    "VoteBoostingClassifier": "estimators.vote_boosting",
    "AdaBoostClassifier": "estimators.adaboost",
    "SVMEnsembleClassifier": "estimators.svm",
    "MLPEnsembleClassifier": "estimators.mlp",
    "RobustClassifier": "noise.robust",
    "CleansedClassifier": "noise.cleansed",
    "audit_labels": "noise.audit",
    "LabelAudit": "noise.audit_result",
    "HeterogeneousEnsembleClassifier": "estimators.heterogeneous",
    "ClassSwitchingClassifier": "estimators.class_switching",
    "RotationForestClassifier": "estimators.rotation_forest",
    "CommitteeClassifier": "estimators.committee",
    "OutputCodeClassifier": "estimators.output_codes",
    "BayesianVotingClassifier": "estimators.bayesian_voting",
    "load": "io.model_file",
    "save": "io.model_file",
}
_MODULES = ("analysis", "datasets")
__all__ = [
    "AdaBoostClassifier",
    "BayesianVotingClassifier",
    "ClassSwitchingClassifier",
    "CleansedClassifier",
    "CommitteeClassifier",
    "HeterogeneousEnsembleClassifier",
    "LabelAudit",
    "MLPEnsembleClassifier",
    "OutputCodeClassifier",
    "RobustClassifier",
    "RotationForestClassifier",
    "SVMEnsembleClassifier",
    "SubsampledBaggingClassifier",
    "SubsampledForestClassifier",
    "VoteBoostingClassifier",
    "analysis",
    "audit_labels",
    "datasets",
    "load",
    "save",
]

if TYPE_CHECKING:
    from gpu_ensembles import analysis, datasets
    from gpu_ensembles.estimators.adaboost import AdaBoostClassifier
    from gpu_ensembles.estimators.bagging import SubsampledBaggingClassifier
    from gpu_ensembles.estimators.bayesian_voting import BayesianVotingClassifier
    from gpu_ensembles.estimators.class_switching import ClassSwitchingClassifier
    from gpu_ensembles.estimators.committee import CommitteeClassifier
    from gpu_ensembles.estimators.forest import SubsampledForestClassifier
    from gpu_ensembles.estimators.heterogeneous import HeterogeneousEnsembleClassifier
    from gpu_ensembles.estimators.mlp import MLPEnsembleClassifier
    from gpu_ensembles.estimators.output_codes import OutputCodeClassifier
    from gpu_ensembles.estimators.rotation_forest import RotationForestClassifier
    from gpu_ensembles.estimators.svm import SVMEnsembleClassifier
    from gpu_ensembles.estimators.vote_boosting import VoteBoostingClassifier
    from gpu_ensembles.io.model_file import load, save
    from gpu_ensembles.noise.audit import audit_labels
    from gpu_ensembles.noise.audit_result import LabelAudit
    from gpu_ensembles.noise.cleansed import CleansedClassifier
    from gpu_ensembles.noise.robust import RobustClassifier


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
