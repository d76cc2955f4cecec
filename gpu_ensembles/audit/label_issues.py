"""From the probabilities of the true classes to a judgement of each label."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.rowwise import RUN_CELLS, SECONDS_PER_CELL
from gpu_ensembles.noise.noise_model import FLAG_ABOVE, NoiseModel
from gpu_ensembles.training.dataset import RowLabels


@dataclass(frozen=True)
class LabelIssues:
    """For one partition. `counts[true, given]` is the expected number of such rows.

    A row without a label has NaN for `p_wrong`, and its likeliest class is suggested.
    """

    rows: RowLabels
    suggested: np.ndarray
    p_wrong: np.ndarray
    counts: np.ndarray

    @classmethod
    def find(
        cls,
        noise: NoiseModel,
        confirmed: np.ndarray,
        n_threads: int,
        rows: RowLabels,
        probabilities: np.ndarray,
    ) -> Self:
        """`confirmed` has positions in the whole table of rows whose labels are right."""
        n_classes, labelled = probabilities.shape[1], np.flatnonzero(rows.codes >= 0)
        suggested, p_wrong = rows.codes.copy(), np.full(len(rows.codes), np.nan)
        suggested[rows.codes < 0] = probabilities[rows.codes < 0].argmax(axis=1)

        is_confirmed = np.isin(rows.first + np.arange(len(p_wrong)), confirmed)

        def judge(span: np.ndarray) -> np.ndarray:
            """Fills in these rows, and returns their counts by given label and true class."""
            counts = np.zeros((n_classes, n_classes))
            for run in spans_of(len(span), max(RUN_CELLS // n_classes, 1)):
                own = span[run]
                given, places = rows.codes[own], np.arange(len(own) + 1)
                posterior = noise.posterior(probabilities.take(own, axis=0), given)
                if len(sure := np.flatnonzero(is_confirmed[own])):
                    posterior[sure] = given[sure, None] == np.arange(n_classes)
                codes, present = pd.factorize(given)
                by_label = np.ones(len(own)), codes, places
                counts[present] += sparse.csc_array(by_label, (len(present), len(own))) @ posterior
                posterior[places[:-1], given] = 0
                p_wrong[own] = wrong = (posterior @ np.ones(n_classes)).clip(0, 1)
                flagged = np.flatnonzero(wrong > FLAG_ABOVE)
                suggested[own[flagged]] = posterior[flagged].argmax(axis=1)
            return counts

        # One span for each thread, since each holds a matrix of counts.
        spans = np.array_split(labelled, min(n_threads, 1 + len(labelled) // n_classes))
        with Cpu(n_threads) as cpu:
            counts = sum(cpu.map(judge, spans, probabilities.size * SECONDS_PER_CELL))
        return cls(rows, suggested, p_wrong, np.transpose(counts))

    def table(self, classes: np.ndarray, has_missing: bool) -> pd.DataFrame:
        """`has_missing` says that some row of the whole table has no label."""
        names = given = pd.Series(classes)
        # NumPy's integers and booleans cannot be missing.
        if has_missing and names.dtype.kind in "biu":
            given = names.convert_dtypes()
        columns = {
            "given": given.array.take(self.rows.codes, allow_fill=has_missing),
            "suggested": names.array.take(self.suggested),
            "p_wrong": self.p_wrong,
            "flagged": self.p_wrong > FLAG_ABOVE,
        }
        return pd.DataFrame(columns, self.rows.index, copy=False)
