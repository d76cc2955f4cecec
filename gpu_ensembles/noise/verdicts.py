"""From the probabilities of the true classes to a verdict on each label."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.rowwise import RUN_CELLS
from gpu_ensembles.noise.noise_model import NoiseModel

# A little under a half, because a missed wrong label costs more than a needless look.
FLAG_ABOVE = 0.4


@dataclass(frozen=True)
class Verdicts:
    """`counts[true, given]` is the expected number of such rows."""

    labels: np.ndarray
    suggested: np.ndarray
    p_wrong: np.ndarray
    counts: np.ndarray

    @classmethod
    def reach(
        cls,
        noise: NoiseModel,
        probabilities: np.ndarray,
        labels: np.ndarray,
        is_confirmed: np.ndarray | None = None,
    ) -> Self:
        n_rows, n_classes = probabilities.shape
        suggested, p_wrong, counts = labels.copy(), np.empty(n_rows), np.zeros((n_classes,) * 2)
        for rows in spans_of(n_rows, max(RUN_CELLS // n_classes, n_classes)):
            given, posterior = labels[rows], noise.posterior(probabilities[rows], labels[rows])
            if is_confirmed is not None:
                sure = is_confirmed[rows]
                posterior[sure] = given[sure, None] == np.arange(n_classes)
            places = np.arange(len(given) + 1)
            by_label = np.ones(len(given)), given, places
            counts += (sparse.csc_array(by_label, (n_classes, len(given))) @ posterior).T
            posterior[places[:-1], given] = 0
            p_wrong[rows] = (posterior @ np.ones(n_classes)).clip(0, 1)
            flagged = np.flatnonzero(p_wrong[rows] > FLAG_ABOVE)
            suggested[rows][flagged] = posterior[flagged].argmax(axis=1)
        return cls(labels, suggested, p_wrong, counts)

    def table(self, classes: np.ndarray, index: pd.Index | None) -> pd.DataFrame:
        names = pd.Series(classes).array
        columns = {
            "given": names.take(self.labels),
            "suggested": names.take(self.suggested),
            "p_wrong": self.p_wrong,
            "flagged": self.p_wrong > FLAG_ABOVE,
        }
        return pd.DataFrame(columns, index, copy=False)
