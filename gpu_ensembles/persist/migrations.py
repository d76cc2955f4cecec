"""Bringing the fields of a record from an older model file up to the current format."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpu_ensembles.data.limits import MAX_CLASSES

Fields: TypeAlias = dict[str, Any]


def _column_2(fields: Fields) -> Fields:
    """Version 1 read all text as categories and a date as one number, and had no embeddings."""
    parsing = {"from_text": False, "convention": "", "unit": ""}
    return fields | parsing | {"date_parts": (), "time_zone": "", "width": 1}


def _table_encoder_2(fields: Fields) -> Fields:
    """Version 1 kept only names that are strings, and none of the columns that were left out."""
    return fields | {"has_other_names": False, "input_names": (), "text": None, "sparse": None}


def _noise_model_2(fields: Fields) -> Fields:
    """Version 1 knew only random flips. The added fields do not affect its predictions."""
    ones = np.ones(len(fields["offsets"]))
    added = {"hard_odds": 0.0, "base_rate": 0.0, "low": 0.0, "high": 1.0}
    return fields | added | {"priors": ones / len(ones), "odds_scales": ones}


def _corrected_pool_2(fields: Fields) -> Fields:
    return fields | {"class_weights": None}


def _robust_classifier_2(fields: Fields) -> Fields:
    return fields | {"timed_out_": False}


def _bayesian_voting_classifier_2(fields: Fields) -> Fields:
    return fields | {"temperature_": 1.0}


def _heterogeneous_ensemble_classifier_2(fields: Fields) -> Fields:
    """Version 1 did not correct the vote. Too many classes are refused only after this step."""
    return fields | {"noise_matrix_": np.eye(len(fields["classes_"][:MAX_CLASSES]))}


def _vote_boosting_classifier_2(fields: Fields) -> Fields:
    return fields | {"sampling_rate_": 1.0}


# By the version that a step leads to, and the name of the record or estimator, whose fields are its
# fitted attributes. A step is never changed once its version is released.
# An estimator's new parameters need no step if their defaults are right.
STEPS: dict[int, dict[str, Callable[[Fields], Fields]]] = {
    2: {
        "Column": _column_2,
        "TableEncoder": _table_encoder_2,
        "NoiseModel": _noise_model_2,
        "CorrectedPool": _corrected_pool_2,
        "RobustClassifier": _robust_classifier_2,
        "BayesianVotingClassifier": _bayesian_voting_classifier_2,
        "HeterogeneousEnsembleClassifier": _heterogeneous_ensemble_classifier_2,
        "VoteBoostingClassifier": _vote_boosting_classifier_2,
    },
}
FORMAT_VERSION = max(STEPS)


def migrate(name: str, fields: Fields, version: int) -> Fields:
    for later in range(version + 1, FORMAT_VERSION + 1):
        if name in STEPS[later]:
            fields = STEPS[later][name](fields)
    return fields
