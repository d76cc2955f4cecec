"""The classifier's correction from reviews."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss

from gpu_ensembles.noise.noise_fitting import fit_noise_model
from gpu_ensembles.noise.review_correction import corrected_by_reviews
from tests.noise.reviewing import flips, make_table

# The last class's rows are often called the first, so its own score says little.
CONFUSION = np.array([[1, 0, 0], [0.1, 0.9, 0], [0.45, 0, 0.55]])


def correct(table, reviews, weights=None):
    return corrected_by_reviews(table.noise, table.observed, table.labels, reviews, weights)


@pytest.fixture(scope="module")
def confused():
    table = make_table(3000, CONFUSION, separation=1.2)
    return table, correct(table, table.reviews(np.append(table.suspects(100), np.arange(300))))


def test_on_right_labels_it_is_the_model_for_no_noise():
    table = make_table(3000, flips(0, 3), separation=1)
    ours = correct(table, table.reviews(np.append(table.suspects(130), np.arange(70))))
    facts = fit_noise_model(table.observed, table.labels, None, 0.0)
    np.testing.assert_allclose(
        ours.true_class_probabilities(table.observed),
        facts.true_class_probabilities(table.observed),
        atol=0.003,
    )
    assert not ours.mixing.any()


def test_it_learns_which_classes_are_confused(confused):
    table, ours = confused
    ours.check(3)
    np.testing.assert_allclose(ours.matrix, CONFUSION, atol=0.08)
    after = log_loss(table.truth, ours.true_class_probabilities(table.observed))
    assert after < log_loss(table.truth, table.probabilities) - 0.01


def test_class_weights_multiply_the_probabilities(confused):
    (table, ours), weights = confused, np.array([1, 0.2, 0.5])
    expected = ours.true_class_probabilities(table.observed) * weights
    np.testing.assert_allclose(
        ours.true_class_probabilities(table.observed, weights),
        expected / expected.sum(axis=1, keepdims=True),
    )


def test_rows_count_by_their_weights(confused):
    table = confused[0]
    ours = correct(table, table.reviews(slice(None)), np.where(table.truth == 0, 3.0, 1.0))
    sizes = np.bincount(table.truth) * [3, 1, 1]
    np.testing.assert_allclose(ours.priors, sizes / sizes.sum())


def test_no_reviews_change_nothing(confused):
    table = confused[0]
    assert correct(table, table.reviews()) is table.noise


def test_impossible_input_is_refused(confused):
    table, ours = confused
    with pytest.raises(ValueError, match="class that the classifier lacks"):
        correct(table, np.full(3000, 3))
    with pytest.raises(ValueError, match="impossible numbers"):
        replace(ours, mixing=np.full((3, 3), np.nan)).check(3)
