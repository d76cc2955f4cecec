"""What every estimator must do."""

import dataclasses
import inspect

import pytest
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpu_ensembles import (
    CleansedClassifier,
    MLPEnsembleClassifier,
    SubsampledForestClassifier,
    SVMEnsembleClassifier,
)
from gpu_ensembles.estimators.base import EnsembleClassifier
from tests.small_models import KINDS

# The checks fit each estimator many times, and some want accuracy: these are quick, yet learn.
SETTINGS = {
    "RobustClassifier": {},
    "CleansedClassifier": {"n_estimators": 10, "sampling_rate": 0.5, "n_folds": 2},
    "ClassSwitchingClassifier": {"n_estimators": 15},
    "RotationForestClassifier": {"n_estimators": 5},
    "CommitteeClassifier": {"n_estimators": 3},
    "OutputCodeClassifier": {"n_estimators": 15},
    "BayesianVotingClassifier": {"n_estimators": 5},
    "SVMEnsembleClassifier": {
        "n_estimators": 10,
        "n_searches": 2,
        "C": [1, 30],
        "gamma": [0.03, 0.3],
    },
    "MLPEnsembleClassifier": {
        "n_estimators": 6,
        "n_searches": 2,
        "hidden_units": [0, 3],
        "alpha": 0.4,
        "max_passes": 20,
    },
    "HeterogeneousEnsembleClassifier": {
        "estimators": [
            SubsampledForestClassifier(sampling_rate=1.0),
            SVMEnsembleClassifier(C=1, gamma=0.3),
            MLPEnsembleClassifier(hidden_units=3, alpha=1, max_passes=10),
        ],
        "n_estimators": 9,
        "n_steps": 3,
    },
}
ESTIMATORS = [kind(**SETTINGS.get(kind.__name__, {"n_estimators": 10})) for kind in KINDS]

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": (
        "As in scikit-learn's forest: a weight and a repeated row give equally distributed "
        "samples, but not the same ones."
    )
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_parameter_is_documented(estimator):
    text = inspect.getdoc(estimator)
    assert [name for name in estimator.get_params(deep=False) if f"\n{name} : " not in text] == []


@pytest.mark.parametrize("kind", KINDS)
def test_at_most_one_base_class_lies_below_scikit_learns(kind):
    ours = [base for base in kind.__mro__[1:] if base.__module__.startswith("gpu_ensembles")]
    assert [base for base in ours if issubclass(base, BaseEstimator)] in ([], [EnsembleClassifier])


def test_cleansing_is_a_meta_estimator():
    assert issubclass(CleansedClassifier, MetaEstimatorMixin)
    assert not issubclass(CleansedClassifier, EnsembleClassifier)


@pytest.mark.parametrize("kind", KINDS)
def test_no_estimator_is_a_dataclass(kind):
    """Dask would hash and rebuild one from its parameters, without its fitted attributes."""
    assert not dataclasses.is_dataclass(kind)


def test_a_subclass_may_write_its_own_init():
    class Stumps(SubsampledForestClassifier):
        def __init__(self, n_estimators=3):
            super().__init__(n_estimators, max_depth=1, sampling_rate=1.0)

    assert Stumps().get_params() == {"n_estimators": 3}
    assert len(Stumps(4).fit([[0], [1]], [0, 1]).model_) == 4
