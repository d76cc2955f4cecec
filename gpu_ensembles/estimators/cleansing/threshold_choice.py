"""Comparing cleaning thresholds by cross-validating both stages together.

Each fold has a detector of its own. One fitted on all rows would have seen the validation labels,
and would leave behind just the training rows that agree with them.
"""

from collections.abc import Sequence

import numpy as np

from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.estimators.cleansing.pipeline import CleaningPipeline
from gpu_ensembles.estimators.cleansing.suspects import CLEAN_NOTHING
from gpu_ensembles.training.folds import NO_FOLD, assign_folds, count_folds_to_run
from gpu_ensembles.training.progress import Progress
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.tuning.racing import Race

# The least cleaning first, which is how ties are settled.
THRESHOLDS = (CLEAN_NOTHING, 0.9, 0.8, 0.7, 0.6, 0.5)
# Of a larger table, a fold trains on this many random rows and is scored on about this many.
TRAINING_ROWS, VALIDATION_ROWS = 50_000, 50_000


def compare_thresholds(
    pipeline: CleaningPipeline,
    thresholds: Sequence[float],
    n_folds: int,
    scoring: Scoring,
    seed: int,
    progress: Progress,
) -> dict[float, float]:
    """Each threshold's score on the labels as given, best first.

    One that leaves too little to fit on is left out, and all are if no fold can be run.
    """
    data = pipeline.data
    folds = assign_folds(data.labels, data.weights, pipeline.groups, n_folds, seed)
    present, n_run = np.flatnonzero(folds != NO_FOLD), count_folds_to_run(folds, n_folds)
    all_rows = ScoredRows(None, data.classes, data.labels, data.weights)
    all_counts: dict[float, list[np.ndarray]] = {threshold: [] for threshold in thresholds}
    held_out = all_rows.take(present[folds[present] < n_run]).thinned(seed, VALIDATION_ROWS)
    assert held_out.rows is not None
    places = []

    progress.begin("Comparing thresholds", n_run * len(thresholds))
    for fold in range(n_run):
        training = _at_most(present[folds[present] != fold], TRAINING_ROWS, seed)
        here = np.flatnonzero(folds[held_out.rows] == fold)
        if not len(here) or not pipeline.can_detect(training):
            continue
        places.append(here)
        suspects, _ = pipeline.detect(training)
        # A lower threshold only adds to the rows touched, so their number identifies them.
        by_count: dict[int, np.ndarray] = {}
        for threshold in list(all_counts):
            count = int(suspects.touched(threshold).sum())
            try:
                if count not in by_count:
                    rows, labels = suspects.cleaned(threshold)
                    model, soft = pipeline.train(rows, labels), scoring is not None
                    by_count[count] = pipeline.votes(model, labels, held_out.rows[here], soft)
                all_counts[threshold].append(by_count[count])
            except ValueError as error:
                if threshold == CLEAN_NOTHING:
                    error.add_note(
                        f"CleansedClassifier was cross-validating on {len(training):,} rows. "
                        "To do without that, give a threshold and n_folds=None."
                    )
                    raise
                del all_counts[threshold]
            progress.advance(1)
    if not places:
        return {}
    race: Race[float] = Race(held_out.take(np.concatenate(places)), scoring)
    for threshold, counts in all_counts.items():
        race.enter(threshold, np.concatenate(counts))
    return {threshold: race.scores[threshold] for threshold in race.ranking(all_counts)}


def _at_most(rows: np.ndarray, limit: int, seed: int) -> np.ndarray:
    if len(rows) <= limit:
        return rows
    return np.sort(rows[np.argpartition(random_keys(seed, "training", rows), limit)[:limit]])
