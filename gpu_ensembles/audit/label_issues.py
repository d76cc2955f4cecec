"""From the probabilities of the true classes to a verdict on each label."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gpu_ensembles.data.labelled_rows import LabelledRows, take_rows
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.rowwise import RUN_CELLS, SECONDS_PER_CELL
from gpu_ensembles.noise.noise_model import FLAG_ABOVE, NoiseModel


@dataclass(frozen=True)
class LabelIssues:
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
        n_threads: int = 1,
    ) -> Self:
        n_rows, n_classes = probabilities.shape
        suggested, p_wrong = labels.copy(), np.empty(n_rows)
        step = max(RUN_CELLS // n_classes, 1)

        def judge(span: tuple[int, int]) -> np.ndarray:
            """Fills in these rows, and returns their counts by given label and true class."""
            counts = np.zeros((n_classes, n_classes))
            for first in range(*span, step):
                rows = slice(first, min(first + step, span[1]))
                given, posterior = labels[rows], noise.posterior(probabilities[rows], labels[rows])
                if is_confirmed is not None:
                    sure = is_confirmed[rows]
                    posterior[sure] = given[sure, None] == np.arange(n_classes)
                codes, present = pd.factorize(given)
                places = np.arange(len(given) + 1)
                by_label = np.ones(len(given)), codes, places
                counts[present] += (
                    sparse.csc_array(by_label, (len(present), len(given))) @ posterior
                )
                posterior[places[:-1], given] = 0
                p_wrong[rows] = (posterior @ np.ones(n_classes)).clip(0, 1)
                flagged = np.flatnonzero(p_wrong[rows] > FLAG_ABOVE)
                suggested[rows][flagged] = posterior[flagged].argmax(axis=1)
            return counts

        seconds = probabilities.size * SECONDS_PER_CELL
        with Cpu(n_threads) as cpu:
            # One span for each thread, since each holds a matrix of counts.
            ends = np.linspace(0, n_rows, min(n_threads, 1 + n_rows // n_classes) + 1).astype(int)
            counts = sum(cpu.map(judge, list(pairwise(ends.tolist())), seconds))
        return cls(labels, suggested, p_wrong, np.transpose(counts))

    def table(self, classes: np.ndarray, index: pd.Index | None) -> pd.DataFrame:
        names = pd.Series(classes).array
        columns = {
            "given": names.take(self.labels),
            "suggested": names.take(self.suggested),
            "p_wrong": self.p_wrong,
            "flagged": self.p_wrong > FLAG_ABOVE,
        }
        return pd.DataFrame(columns, index, copy=False)


def suggest_labels(model: Any, X: Any, rows: LabelledRows) -> np.ndarray:
    """The model's prediction for each row that has no label."""
    if not rows.n_unlabelled:
        return model.classes_[:0]
    return to_host(model.predict(take_rows(X, np.flatnonzero(~rows.mask), "X")))


def with_unlabelled(
    table: pd.DataFrame, rows: LabelledRows, suggested: np.ndarray, index: pd.Index | None
) -> pd.DataFrame:
    """The table of the labelled rows, with the others in their places and a suggestion for each."""
    places, given = rows.restore(np.arange(len(table)), -1), table["given"]
    # NumPy's integers and booleans cannot be missing.
    given = given.convert_dtypes() if given.dtype.kind in "biu" else given
    guesses = pd.concat([table["suggested"], pd.Series(suggested, dtype=table["suggested"].dtype)])
    columns = {
        "given": given.array.take(places, allow_fill=True),
        "suggested": guesses.array.take(
            np.where(places < 0, len(table) + np.cumsum(places < 0) - 1, places)
        ),
        "p_wrong": rows.restore(table["p_wrong"].to_numpy(), np.nan),
        "flagged": rows.restore(table["flagged"].to_numpy(), False),
    }
    return pd.DataFrame(columns, index, copy=False)
