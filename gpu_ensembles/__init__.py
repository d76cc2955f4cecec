"""Ensembles for tables whose labels are partly wrong, on the GPU and the CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from gpu_ensembles import catalogue

__version__ = "0.1.0.dev0"

# Names are imported on first use, so that the command's --help need not wait for scikit-learn.
_HOMES = {name: entry.module for name, entry in catalogue.ESTIMATORS.items()} | {
    "audit_labels": "audit.labels",
    "LabelAudit": "audit.result",
    "load": "persist.model_file",
    "save": "persist.model_file",
    "to_onnx": "persist.onnx.export",
    "to_treelite": "persist.treelite",
    "DeviceError": "device.choice",
    "GpuMemoryError": "device.memory",
    "GpuMemoryWarning": "device.memory",
    "EngineFallbackWarning": "training.engines",
    "ModelFileError": "persist.model_file",
}
_MODULES = ("analysis", "datasets")
__all__ = sorted([*_HOMES, *_MODULES])

# Editors and type checkers cannot follow `__getattr__`, and take "as" to mark a public name.
if TYPE_CHECKING:
    from gpu_ensembles import analysis as analysis
    from gpu_ensembles import datasets as datasets
    from gpu_ensembles.audit.labels import audit_labels as audit_labels
    from gpu_ensembles.audit.result import LabelAudit as LabelAudit
    from gpu_ensembles.device.choice import DeviceError as DeviceError
    from gpu_ensembles.device.memory import GpuMemoryError as GpuMemoryError
    from gpu_ensembles.device.memory import GpuMemoryWarning as GpuMemoryWarning
    from gpu_ensembles.estimators.adaboost import AdaBoostClassifier as AdaBoostClassifier
    from gpu_ensembles.estimators.bagging import (
        SubsampledBaggingClassifier as SubsampledBaggingClassifier,
    )
    from gpu_ensembles.estimators.bayesian_voting import (
        BayesianVotingClassifier as BayesianVotingClassifier,
    )
    from gpu_ensembles.estimators.class_switching import (
        ClassSwitchingClassifier as ClassSwitchingClassifier,
    )
    from gpu_ensembles.estimators.cleansed import CleansedClassifier as CleansedClassifier
    from gpu_ensembles.estimators.committee import CommitteeClassifier as CommitteeClassifier
    from gpu_ensembles.estimators.forest import (
        SubsampledForestClassifier as SubsampledForestClassifier,
    )
    from gpu_ensembles.estimators.gradient_boosting import (
        GradientBoostingClassifier as GradientBoostingClassifier,
    )
    from gpu_ensembles.estimators.heterogeneous import (
        HeterogeneousEnsembleClassifier as HeterogeneousEnsembleClassifier,
    )
    from gpu_ensembles.estimators.mlp import MLPEnsembleClassifier as MLPEnsembleClassifier
    from gpu_ensembles.estimators.output_codes import OutputCodeClassifier as OutputCodeClassifier
    from gpu_ensembles.estimators.robust import RobustClassifier as RobustClassifier
    from gpu_ensembles.estimators.rotation_forest import (
        RotationForestClassifier as RotationForestClassifier,
    )
    from gpu_ensembles.estimators.svm import SVMEnsembleClassifier as SVMEnsembleClassifier
    from gpu_ensembles.estimators.vote_boosting import (
        VoteBoostingClassifier as VoteBoostingClassifier,
    )
    from gpu_ensembles.persist.model_file import ModelFileError as ModelFileError
    from gpu_ensembles.persist.model_file import load as load
    from gpu_ensembles.persist.model_file import save as save
    from gpu_ensembles.persist.onnx.export import to_onnx as to_onnx
    from gpu_ensembles.persist.treelite import to_treelite as to_treelite
    from gpu_ensembles.training.engines import EngineFallbackWarning as EngineFallbackWarning


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
