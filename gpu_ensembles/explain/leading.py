"""The columns that did most to each row's prediction."""

from typing import Any

import numpy as np

from gpu_ensembles.device.arrays import spans_of

# Rows times columns times classes.
VALUES_AT_ONCE = 2**22


def leading_columns(
    estimator: Any, X: Any, classes: np.ndarray, n_columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """The names and the SHAP values, as [rank, row], of each row's columns of largest effect.

    A row's values are those for the probability of its class, whose index is in `classes`.
    """
    step = max(1, VALUES_AT_ONCE // (estimator.n_features_in_ * len(estimator.classes_)))
    positions, values = [], []
    for span in spans_of(len(X), step):
        own = estimator.shap_values(X[span])[np.arange(span.stop - span.start), :, classes[span]]
        positions.append(np.argsort(-abs(own), axis=1, kind="stable")[:, :n_columns])
        values.append(np.take_along_axis(own, positions[-1], axis=1))
    names = np.array(estimator.encoder_.names, object)
    return names[np.concatenate(positions).T], np.concatenate(values).T
