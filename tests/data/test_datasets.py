import numpy as np
import pytest

from gpu_ensembles import datasets


@pytest.mark.parametrize(
    ("make", "bayes_error"),
    [
        (datasets.make_twonorm, 0.02275),
        (datasets.make_threenorm, 0.1046),
        (datasets.make_ringnorm, 0.0150),
        (datasets.make_waveform, 0.133),
    ],
)
def test_posteriors_give_the_known_bayes_error(make, bayes_error):
    _, y, posterior = make(100_000, return_posterior=True, random_state=0)
    tolerance = 4 * np.sqrt(bayes_error / len(y))
    assert (posterior.argmax(axis=1) != y).mean() == pytest.approx(bayes_error, abs=tolerance)
    assert 1 - posterior.max(axis=1).mean() == pytest.approx(bayes_error, abs=tolerance / 2)


@pytest.mark.parametrize("sizes", [(0, 5), (1e3, 5), (10, 0), (10, 2.5)])
def test_bad_sizes_are_named(sizes):
    for make in datasets.make_twonorm, datasets.make_threenorm, datasets.make_ringnorm:
        with pytest.raises(ValueError, match=r"n_(rows|features) must be a whole number"):
            make(*sizes)
