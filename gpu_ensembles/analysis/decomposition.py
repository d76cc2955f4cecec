"""Decomposes a classifier's 0-1 loss into bias and variance."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gpu_ensembles.analysis.trials import MAX_SEED, LabelledTable, count_rows, subsample
from gpu_ensembles.analysis.votes import codes_of, true_codes
from gpu_ensembles.data.synthetic import Seed
from gpu_ensembles.training.parameters import check_integer


class BiasVariance(NamedTuple):
    """The result of `bias_variance`: `error = bias + harmful_variance - helpful_variance`.

    This holds for any number of classes. A row's main prediction is its most frequent one.

    Attributes
    ----------
    error : float
        The mean error of the runs.
    bias : float
        The error of the main prediction. It includes the error that no classifier can avoid.
    variance : float
        How often a run differs from the main prediction.
    harmful_variance, helpful_variance : float
        How often a run departs from a right main prediction, and how often it corrects a wrong one.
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
    """Fit clones of any classifier on random subsets of X, and decompose their test error.

    Each run takes `train_rows` rows, by default half, and flips their labels afresh at the rate
    `noise`. Subsets that overlap understate the variance, so give a large X where you can.
    """
    table, random = LabelledTable.read(X, y), check_random_state(random_state)
    all_rows, test_rows = np.arange(len(table.labels)), np.arange(count_rows(X_test))
    wanted = len(all_rows) // 2 if train_rows is None else train_rows
    train_rows = check_integer("train_rows", wanted, 2, len(all_rows))
    labels = true_codes(table.classes, y_test, len(test_rows), X_test)
    # The extra column stays zero, and is the one that an unseen label's code, -1, selects.
    fractions = np.zeros((len(test_rows), len(table.classes) + 1))
    for seed in random.randint(MAX_SEED, size=check_integer("n_runs", n_runs, 2)).tolist():
        rows = subsample(all_rows, train_rows, random)
        given = table.noisy_labels(noise, seed)
        try:
            model = table.fit(classifier, rows, given, seed)
        except ValueError as error:
            if (given[rows] == given[rows[0]]).all():
                error.add_note(f"A run drew {train_rows:,} rows of one class; raise train_rows.")
            raise
        fractions[test_rows, codes_of(table.classes, model.predict(X_test), len(test_rows))] += 1
    fractions /= n_runs
    correct, is_biased = fractions[test_rows, labels], fractions.argmax(axis=1) != labels
    terms = 1 - correct, is_biased, 1 - fractions.max(axis=1), (1 - correct) * ~is_biased
    return BiasVariance(*(float(np.mean(term)) for term in (*terms, correct * is_biased)))
