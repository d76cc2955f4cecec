"""Fitting copies of any classifier on some rows of any table, with labels made wrong."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from gpu_ensembles.data.alignment import align, index_of
from gpu_ensembles.data.injection import flip_labels
from gpu_ensembles.data.labelled_rows import labels_checked
from gpu_ensembles.data.labels import encode_labels
from gpu_ensembles.data.weights import encode_groups
from gpu_ensembles.estimators.cleansing.pipeline import fit_keyword
from gpu_ensembles.learners.estimator_inputs import AsGiven, GivenRows

SEEDS = 2**31 - 1


@dataclass(frozen=True)
class LabelledTable:
    """`labels` are places in `classes`."""

    given: GivenRows
    classes: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None

    @classmethod
    def read(cls, X: Any, y: Any, groups: Any = None) -> Self:
        given, index = AsGiven(0, None).read(X), index_of(X, y)
        y, groups = align(y, index, "y"), align(groups, index, "groups")
        classes, labels = encode_labels(y, len(given), "a comparison")
        return cls(given, classes, labels, encode_groups(groups, len(given)))

    def features(self, rows: np.ndarray) -> Any:
        """In the container that the user gave."""
        return self.given[rows].native(None)

    def noisy_labels(self, rate: float, seed: int) -> np.ndarray:
        """For all rows, so that a flip can go to a class that some training rows lack."""
        return self.classes[flip_labels(self.labels, rate, random_state=seed)[0]]

    def fit(self, classifier: Any, rows: np.ndarray, y: np.ndarray, seed: int) -> Any:
        """A copy, fitted on these rows of the table and of y. It keeps any seed that it has."""
        model = clone(classifier)
        parameters = model.get_params().items()
        unseeded = [k for k, value in parameters if k.endswith("random_state") and value is None]
        # With the noise's own seed, a classifier might draw the very rows that were flipped.
        model.set_params(**dict.fromkeys(unseeded, seed + 1))
        options = {}
        if self.groups is not None and (keyword := fit_keyword(model, "groups")):
            # One group alone could not be split, which a classifier may refuse.
            options = {keyword: self.groups[rows]} if np.ptp(self.groups[rows]) else {}
        with labels_checked():
            model.fit(self.features(rows), y[rows], **options)
        return model


def count_rows(X: Any) -> int:
    """Unlike `len`, this says what is wrong with an X that is no table."""
    return len(AsGiven(0, None).read(X))


def at_most(rows: np.ndarray, most: int | None, random: np.random.RandomState) -> np.ndarray:
    if most is None or len(rows) <= most:
        return rows
    return np.sort(random.choice(rows, most, replace=False))
