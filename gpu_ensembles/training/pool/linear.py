"""The candidate that reads text or a sparse matrix: linear SVMs, one class against the rest.

Each member trains without one fold of the rows, and gives those their out-of-bag votes. Folds keep
groups whole. The members' mean is again a linear model, and only that is kept.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from gpu_ensembles.data.sparse.rows import most_frequent
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.products import map_products
from gpu_ensembles.device.rowwise import by_rows
from gpu_ensembles.learners.block_members import count_outputs
from gpu_ensembles.learners.linear.members import LinearModels, SparseFeatures, softmax_votes
from gpu_ensembles.learners.linear.solver import N_STEPS, Design, fit_svms
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.noise.calibration import softmax
from gpu_ensembles.training.dataset import Dataset
from gpu_ensembles.training.folds import assign_folds
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.pool.forests import Forest
from gpu_ensembles.training.pool.stacking import stack

PENALTIES = (0.3, 1.0, 3.0, 9.0, 27.0)
# The penalty is chosen on TRIAL_FOLDS of the stacking rows. Only as many are held out as give
# TRIAL_ROWS, or take TRIAL_SVMS for each penalty.
TRIAL_FOLDS, TRIAL_ROWS, TRIAL_SVMS = 5, 2000, 20
# There are as many folds as keep the stored values times the SVMs within FOLD_WORK.
MIN_FOLDS, MAX_FOLDS, FOLD_WORK = 4, 16, 2**26
# With many classes only the most frequent features are used, which bounds the model's size.
MAX_WEIGHTS = 2**26
# A dense column has at most this standard deviation, and all together at most a text's length.
DENSE_SCALE = 0.3
# One thread fits this many SVMs at a time. More would leave the cache.
SVMS_PER_TASK = 8
SECONDS_PER_PRODUCT = 2e-9
MIN_STEPS = 3
# Forests stop once samples of this many rows leave the linear model this much of the pool.
MIN_TELLING_DRAWS, LEADING_CONTRIBUTION = 2000, 0.9
MAX_CALIBRATED_CELLS = 2**18


def linear_candidates(job: Job, stacking_rows: np.ndarray, deadline: float) -> list["Linear"]:
    """One candidate if the table has sparse features, and enough rows or groups for folds."""
    data = job.data
    if data.sparse_rows is None or not data.sparse_rows.n_features:
        return []
    units = stacking_rows if data.groups is None else data.groups[stacking_rows]
    return [Linear(job, stacking_rows, deadline)] if len(np.unique(units)) >= 2 else []


def while_useful(
    forests: Iterator[Forest], linear: list["Linear"], data: TrainingSet, stacking_rows: np.ndarray
) -> Iterator[Forest]:
    """The trial forests, up to the first large one that adds little to the linear model.

    On a long table of text alone, the trials that would follow take most of the time for nothing.
    """
    weights, tried = weights_or_ones(data.weights, data.n_rows)[stacking_rows], []
    for forest in forests:
        yield forest
        if not linear:
            continue
        tried.append(forest.stacking_votes())
        if len(tried) > 1 and forest.rate * data.n_rows >= MIN_TELLING_DRAWS:
            votes = [linear[0].stacking_votes(), *tried]
            if stack(votes, data.labels[stacking_rows], weights)[1][0] > LEADING_CONTRIBUTION:
                return


class Linear:
    def __init__(self, job: Job, stacking_rows: np.ndarray, deadline: float) -> None:
        data, device = job.data, job.device
        job.progress.begin("Fitting linear models", None)
        began = time.monotonic()
        penalty, trial_work = _choose_penalty(job, data.take(stacking_rows))
        seconds_per_work = (time.monotonic() - began) / trial_work

        problem = _Problem(job, data)
        work = problem.design.n_stored * problem.n_outputs
        n_folds = min(max(FOLD_WORK // work, MIN_FOLDS), MAX_FOLDS)
        folds = assign_folds(data.labels, data.weights, data.groups, n_folds, job.seed).clip(0)
        n_folds = int(folds.max()) + 1
        affordable = (deadline - time.monotonic()) / (seconds_per_work * work * n_folds + 1e-9)
        n_steps = int(np.clip(affordable * N_STEPS, MIN_STEPS, N_STEPS))
        weights, scores = problem.fit(device, folds, n_folds, penalty, n_steps)

        scale = _calibrate(scores[stacking_rows], data.take(stacking_rows))[0]
        self.name, self._stacking_rows = f"linear SVM, penalty {penalty:g}", stacking_rows
        self._vote_counts = by_rows(lambda some: softmax_votes(scale * some), scores)
        self._ensemble = Ensemble(problem.transformer, LinearModels(scale * weights[None]))

    def grow(self, fraction: float, deadline: float, max_growth: float) -> None:
        """Every fold already has its member."""

    def stacking_votes(self) -> np.ndarray:
        return self._vote_counts[self._stacking_rows]

    def votes_on(self, rows: np.ndarray | None) -> np.ndarray:
        return self._vote_counts if rows is None else self._vote_counts[rows]

    def all_votes(self, dataset: Dataset) -> Partitions:
        return Partitions([self._vote_counts])

    def ensemble(self) -> Ensemble:
        return self._ensemble


class _Problem:
    """The features and labels of some rows, on the job's device."""

    def __init__(self, job: Job, data: TrainingSet) -> None:
        assert data.sparse_rows is not None
        device, self._data, self.n_outputs = job.device, data, count_outputs(data.n_classes)
        features = most_frequent(data.sparse_rows.frequencies(), MAX_WEIGHTS // data.n_classes)
        self.transformer = SparseFeatures(features, _scale_dense_columns(job, data))
        table = self.transformer.transform(device, data.table)
        assert table.sparse_rows is not None
        self.design = Design(device, table.sparse_rows, table.values)

    def fit(
        self, device: Device, folds: np.ndarray, n_members: int, penalty: float, n_steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Member k leaves out fold k. Gives the members' mean weights, and the out-of-bag scores.

        Both have a column for each class. Rows of a later fold have scores of zero.
        """
        data, design, xp = self._data, self.design, device.xp
        row_weights = weights_or_ones(data.weights, data.n_rows)
        row_weights = (row_weights / row_weights[row_weights > 0].mean()).astype(np.float32)
        labels, weight_of, fold_of = (
            device.put(each[:, None]) for each in (data.labels, row_weights, folds)
        )
        n_svms, first_class = self.n_outputs * n_members, data.n_classes - self.n_outputs
        weights = np.zeros((data.n_classes, design.n_features), np.float32)
        scores = np.zeros((data.n_rows, data.n_classes), np.float32)
        fold_rows = [np.flatnonzero(folds == fold) for fold in range(n_members)]
        is_cpu = isinstance(device, Cpu)

        def fit_some(span: slice) -> tuple[np.ndarray, ...]:
            outputs, members = np.divmod(np.arange(span.start, span.stop), n_members)
            classes = first_class + outputs
            targets = 2 * (labels == device.put(classes)).astype(np.float32) - 1
            in_bag = weight_of * (fold_of != device.put(members))
            penalties = xp.full(len(members), penalty, np.float32)
            # On a CPU the threads share out the tasks, and not the rows within one.
            own = Cpu() if is_cpu else device
            found = fit_svms(own, design, targets, in_bag, penalties, n_steps)
            return classes, members, *map(to_host, found)

        size = SVMS_PER_TASK if is_cpu else device.batch_size(design.column_bytes)
        spans, n_threads = spans_of(n_svms, size), getattr(device, "n_threads", 1)
        seconds = SECONDS_PER_PRODUCT * design.n_stored * size * n_threads * n_steps
        for wave in spans_of(len(spans), n_threads):
            for classes, members, *found in map_products(device, fit_some, spans[wave], seconds):
                for k, (code, member) in enumerate(zip(classes, members, strict=True)):
                    weights[code] += found[0][:, k] / n_members
                    scores[fold_rows[member], code] = found[1][fold_rows[member], k]
        if first_class:
            weights[0], scores[:, 0] = -weights[1], -scores[:, 1]
        return np.ascontiguousarray(weights.T), scores


def _scale_dense_columns(job: Job, data: TrainingSet) -> Scaled | None:
    """The scaling of the columns that the sparse rows do not hold already."""
    n_columns = job.dataset.encoder.n_beside_sparse_rows
    if not n_columns:
        return None
    own = replace(data, values=data.values[:, :n_columns])
    scaled = Scaled.fit(job.device, replace(own, n_categories=data.n_categories[:n_columns]))
    return replace(scaled, spreads=scaled.spreads * max(1 / DENSE_SCALE, math.sqrt(n_columns)))


def _choose_penalty(job: Job, data: TrainingSet) -> tuple[float, float]:
    """The penalty with the lowest loss on held-out rows, and the work that finding it took."""
    problem = _Problem(job, data)
    folds = assign_folds(data.labels, data.weights, data.groups, TRIAL_FOLDS, job.seed + 1)
    enough = math.ceil(min(TRIAL_ROWS * TRIAL_FOLDS / data.n_rows, TRIAL_SVMS / problem.n_outputs))
    n_members = min(int(folds.max()) + 1, enough)
    held_out = np.flatnonzero(folds < n_members)
    losses: dict[int, float] = {}

    def loss(place: int) -> float:
        if place not in losses:
            scores = problem.fit(job.device, folds, n_members, PENALTIES[place], N_STEPS)[1]
            losses[place] = _calibrate(scores[held_out], data.take(held_out))[1]
        return losses[place]

    # The loss has one minimum, so a walk from the middle need not try every penalty.
    best = len(PENALTIES) // 2
    for step in (-1, 1):
        while 0 <= best + step < len(PENALTIES) and loss(best + step) < loss(best):
            best += step
    n_svms = problem.n_outputs * n_members * max(1, len(losses))
    return PENALTIES[best], problem.design.n_stored * n_svms


def _calibrate(scores: np.ndarray, data: TrainingSet) -> tuple[np.float32, float]:
    """The factor t on the scores, and the log loss of (1 - e) softmax(t scores) + e / n_classes.

    Fitting e keeps wrong labels from flattening the softmax.
    """
    rows = slice(None, None, 1 + scores.size // MAX_CALIBRATED_CELLS)
    weights = weights_or_ones(data.weights, data.n_rows)[rows]
    scores, weights = scores[rows].astype(np.float64), weights / weights.sum()
    own = np.arange(len(scores)), data.labels[rows]

    def loss(parameters: Sequence[float]) -> tuple[float, np.ndarray]:
        scale, noise = math.exp(parameters[0]), parameters[1]
        probabilities = softmax(scale * scores)
        hits = probabilities[own]
        likelihoods = (1 - noise) * hits + noise / data.n_classes
        by_scale = hits * (scores[own] - np.einsum("rc,rc->r", probabilities, scores))
        slopes = np.array([(1 - noise) * scale * by_scale, 1 / data.n_classes - hits])
        return -weights @ np.log(likelihoods), -slopes @ (weights / likelihoods)

    bounds = [(math.log(0.1), math.log(100)), (1e-3, 0.9)]
    found = minimize(loss, [1, 0.1], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    return np.float32(math.exp(found.x[0])), float(found.fun)
