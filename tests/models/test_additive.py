"""Boosted trees score a few rows by another route than many."""

import numpy as np
import pytest

from gpu_ensembles import GradientBoostingClassifier
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.models.additive import MAX_WALKED_ROWS


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_few_rows_get_the_same_bits_as_within_many(n_classes):
    X = np.random.RandomState(0).normal(size=(300, 4))
    y = (abs(X[:, 0] + X[:, 1]) * 2).astype(int) % n_classes
    model = GradientBoostingClassifier(30, noise=0, random_state=0).fit(X, y).model_
    together = model.scores(Cpu(), X)
    for size in (1, MAX_WALKED_ROWS):
        apart = [model.scores(Cpu(), rows) for rows in np.split(X[:40], 40 // size)]
        np.testing.assert_array_equal(np.vstack(apart), together[:40], strict=True)
