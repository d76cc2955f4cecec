"""The parts of a pool share the work of equal transformers."""

import copy
from unittest.mock import patch

import numpy as np

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.datasets import make_twonorm
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.models.vote_counts import vote_probabilities


def test_equal_transformers_run_once_and_the_mean_is_that_of_the_parts():
    X, y = make_twonorm(200, random_state=0)
    forests = [
        SubsampledForestClassifier(5, sampling_rate=0.5, random_state=seed).fit(X[:n], y[:n])
        for seed, n in enumerate([200, 100, 200, 50])
    ]
    weights = np.array([1.0, 2, 3, 0])
    pool = Pool(tuple(copy.deepcopy(forest.model_) for forest in forests), weights)
    with patch.object(Binner, "transform", autospec=True, side_effect=Binner.transform) as binning:
        found = vote_probabilities(pool.count_votes(Cpu(), X))
    assert binning.call_count == 2
    expected = np.average([forest.predict_proba(X) for forest in forests], axis=0, weights=weights)
    np.testing.assert_allclose(found, expected, atol=1e-8)
