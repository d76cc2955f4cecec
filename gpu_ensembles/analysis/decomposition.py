"""Splitting a classifier's error into bias and variance."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gpu_ensembles.analysis.trials import SEEDS, LabelledTable, at_most, count_rows
from gpu_ensembles.analysis.votes import codes_of, true_codes
from gpu_ensembles.data.synthetic import Seed
from gpu_ensembles.training.parameters import check_integer


class BiasVariance(NamedTuple):
    """`error` is `bias + harmful_variance - helpful_variance`, for any number of classes.

    A row's main prediction is the commonest over the runs.

    Attributes
    ----------
    error : float
        The mean error of the runs.
    bias : float
        The error of the main prediction. It includes the error that no classifier can avoid.
    variance : float
        How often a run departs from the main prediction.
    harmful_variance, helpful_variance : float
        How often it departs from a right one, and how often it corrects a wrong one.
    """

    error: float
    bias: float
    variance: float
    harmful_variance: float
    helpful_variance: float


def bias_variance(
    classifier: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    n_runs: int = 20,
    train_rows: int | None = None,
    noise: float = 0.0,
    random_state: Seed = 0,
) -> BiasVariance:
    """Fit copies of any classifier on random subsets of X, and decompose their test error.

    Each run takes `train_rows` rows, by default half, and flips their labels afresh at the rate
    `noise`. Subsets that overlap understate the variance, so give a large X where you can.
    """
    table, random = LabelledTable.read(X, y), check_random_state(random_state)
    all_rows, test_rows = np.arange(len(table.labels)), np.arange(count_rows(X_test))
    wanted = len(all_rows) // 2 if train_rows is None else train_rows
    train_rows = check_integer("train_rows", wanted, 2, len(all_rows))
    labels = true_codes(table.classes, y_test, len(test_rows))
    # The last column stays empty: it is where the code of an unseen label, -1, points.
    probabilities = np.zeros((len(test_rows), len(table.classes) + 1))
    for seed in random.randint(SEEDS, size=check_integer("n_runs", n_runs, 2)).tolist():
        rows = at_most(all_rows, train_rows, random)
        given = table.noisy_labels(noise, seed)
        try:
            model = table.fit(classifier, rows, given, seed)
        except ValueError as error:
            if (given[rows] == given[rows[0]]).all():
                error.add_note(f"A run drew {train_rows:,} rows of one class; raise train_rows.")
            raise
        probabilities[
            test_rows, codes_of(table.classes, model.predict(X_test), len(test_rows))
        ] += 1
    probabilities /= n_runs
    right, is_biased = probabilities[test_rows, labels], probabilities.argmax(axis=1) != labels
    parts = 1 - right, is_biased, 1 - probabilities.max(axis=1), (1 - right) * ~is_biased
    return BiasVariance(*(float(np.mean(part)) for part in (*parts, right * is_biased)))
