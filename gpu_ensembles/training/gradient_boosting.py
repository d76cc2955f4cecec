"""The loop of gradient boosting: several chains, each of which holds out one fold.

The folds tell when to stop, and give out-of-bag scores. The model is the mean of the chains.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import limit_heavy_rows, weights_or_ones
from gpu_ensembles.device.arrays import Array, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.learners.trees.gradient.chains import (
    Chain,
    Chains,
    TiledTable,
    TreeRules,
    chain_bytes,
)
from gpu_ensembles.learners.trees.gradient.flattening import flatten
from gpu_ensembles.learners.trees.score_trees import ScoreTrees
from gpu_ensembles.models.additive import AdditiveModel, probabilities_of_scores, scores_of_logs
from gpu_ensembles.noise.calibration import calibrate
from gpu_ensembles.noise.known_noise import KnownNoise
from gpu_ensembles.noise.noise_fitting import fit_noise_model
from gpu_ensembles.training.executor import Executor, map_over
from gpu_ensembles.training.folds import deal_folds
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.label_statistics import fit_label_statistics
from gpu_ensembles.training.parameters import count_features
from gpu_ensembles.training.progress import Progress
from gpu_ensembles.training.scoring import ScoredRows

# A fold is a fifth of a small table, and about FOLD_ROWS of a large one.
MIN_FOLDS, MAX_AUTO_FOLDS, FOLD_ROWS = 5, 50, 10_000
MAX_CHAINS = 100
# By default there are as many chains as hold out this many rows between them.
HELD_OUT_ROWS = 20_000
# The fold, which has no rows, of a chain that holds nothing out.
ALL_IN_BAG = 254
# By default splits are chosen on SAMPLE_FACTOR * sqrt(rows) rows, or at most this fraction.
SAMPLE_FACTOR, MAX_SAMPLE_FRACTION = 80, 0.7
# By default a tree may split COLUMN_FACTOR * sqrt(columns) columns, or at most this fraction.
COLUMN_FACTOR, MAX_COLUMN_FRACTION = 3, 0.8
# The memory that a row takes, besides its values and bins.
CHAIN_CLASS_BYTES, OTHER_ROW_BYTES = 12, 100
# Chains are checked after every so many rounds, which is when a GPU is waited for.
ROUNDS_PER_STEP = 16
# A chain stops once its loss has not fallen by this fraction for 1 / learning_rate times PATIENCE
# rounds, plus a tenth of the rounds so far.
TOLERANCE, PATIENCE = 1e-4, 1.5


@dataclass(frozen=True)
class BoostingOptions:
    """None stands for a choice by the size of the table."""

    n_rounds: int = 2000
    learning_rate: float = 0.1
    rate_growth: float = 0.0
    max_depth: int = 7
    l2: float = 10.0
    min_hessian: float = 0.5
    min_gain: float = 0.0
    subsample: float | None = None
    max_features: Any = "auto"
    n_chains: int | None = None
    n_folds: int | None = None
    stops_early: bool = True


class Grown(NamedTuple):
    """One chain's trees, its held-out loss after each, and the gain of each split in order."""

    trees: ScoreTrees
    losses: np.ndarray
    gains: np.ndarray


@dataclass(frozen=True)
class Boosted:
    """`gains` are by binned column, and `class_sizes` are estimates for the true classes.

    `held_out` has the rows that a chain held out, and `scores` that chain's scores for them.
    `losses` is their mean log loss after each round. Model k of `chains` never saw fold k.
    """

    model: AdditiveModel
    gains: np.ndarray
    noise_matrix: np.ndarray
    class_sizes: np.ndarray
    held_out: np.ndarray
    scores: np.ndarray
    losses: np.ndarray
    chains: list[AdditiveModel]


@dataclass(frozen=True)
class _Task:
    """What a worker needs to grow chains, and the seconds that they may take together."""

    device: Device
    table: TiledTable
    rules: TreeRules
    options: BoostingOptions
    progress: Progress
    seconds: float


def boost(job: Job, options: BoostingOptions, known: KnownNoise) -> Boosted:
    """Boost as many rows as one process holds, with the noise that is known or found."""
    with Cpu(job.n_threads) as cpu:
        binner = job.dataset.fit_binner(cpu, job.data.values)
    fit = partial(_boost_rows, binner, options, known, job.seed, job.dataset.executor)
    row_bytes = 3 * binner.n_outputs + CHAIN_CLASS_BYTES * job.data.n_classes + OTHER_ROW_BYTES
    return job.dataset.on_most_rows(fit, job.device, job.progress, row_bytes)


def _boost_rows(
    binner: Binner,
    options: BoostingOptions,
    known: KnownNoise,
    seed: int,
    executor: Executor | None,
    device: Device,
    progress: Progress,
    data: TrainingSet,
) -> Boosted:
    """Unless the matrix is known, a first fit takes the labels as given, to estimate it."""
    if data.groups is not None and data.units_by_class().max() < 2:
        # A chain that held out a group would never see its class.
        data = replace(data, groups=None)
    is_heavy = None
    if data.weights is not None:
        # A few rows with most of the weight would decide alone when to stop, and would leave the
        # others too light to be sampled or to outweigh the penalties.
        weights, is_heavy = limit_heavy_rows(data.weights, data.labels)
        data = replace(data, weights=weights)
    bins = binner.transform(device, data.values)
    booster = Booster(device, data, binner, bins, options, seed, is_heavy)
    fit, n_classes = partial(booster.fit, progress, executor), data.n_classes
    if isinstance(known, float) and not (known and booster.holds_out):
        return fit(np.where(np.eye(n_classes), 1 - known, known / (n_classes - 1)))
    boosted = fit(known if isinstance(known, np.ndarray) else np.eye(n_classes))
    labels, weights = data.labels[boosted.held_out], booster.weights[boosted.held_out]
    if np.count_nonzero(np.bincount(labels) > 1) < 2:
        return boosted
    scored = ScoredRows(None, data.classes, labels, weights).thinned(seed, HELD_OUT_ROWS)
    if not isinstance(known, np.ndarray):
        probabilities = probabilities_of_scores(scored.of(boosted.scores))
        sizes = np.bincount(data.labels[booster.weights > 0], minlength=n_classes)
        with one_blas_thread():
            noise = fit_noise_model(probabilities, scored.labels, scored.weights, known, sizes)
        if not noise.low:
            return boosted
        boosted = fit(noise.matrix)
    return _calibrated(boosted, scored)


def _calibrated(boosted: Boosted, scored: ScoredRows) -> Boosted:
    """Scale and shift the scores to suit the held-out labels.

    Under noise the gradients fade as the model grows sure, so boosting stops short of the
    confidence that it is due, and by more in the classes that are noisier.
    """
    scores, model = scored.of(boosted.scores), boosted.model
    logs = np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores
    weights = weights_or_ones(scored.weights, len(scores))
    with one_blas_thread():
        scale, offsets = calibrate(logs, scored.labels, weights, boosted.noise_matrix)
    trees = replace(model.trees, values=model.trees.values * np.float32(scale))
    intercepts = scale * model.intercepts + scores_of_logs(offsets)
    return replace(boosted, model=replace(model, trees=trees, intercepts=intercepts))


class Booster:
    """Boosts one table, whose `bins` are on `device`, as often as asked.

    Each chain has its own columns of label statistics after those of `bins`. The rows that
    `always_in_bag` marks are in no fold.
    """

    def __init__(
        self,
        device: Device,
        data: TrainingSet,
        binner: Binner,
        bins: Array,
        options: BoostingOptions,
        seed: int,
        always_in_bag: np.ndarray | None = None,
    ) -> None:
        self.device, self.data, self.binner, self.bins, self.seed = device, data, binner, bins, seed
        weights = weights_or_ones(data.weights, data.n_rows)
        n_present = int(np.count_nonzero(weights))
        self.weights = weights * (n_present / weights.sum())
        n_folds = options.n_folds or min(max(MIN_FOLDS, n_present // FOLD_ROWS), MAX_AUTO_FOLDS)
        n_chains = options.n_chains or min(n_folds, math.ceil(HELD_OUT_ROWS * n_folds / n_present))
        dealt = weights if always_in_bag is None else weights * ~always_in_bag
        self.folds = deal_folds(data.labels, dealt, data.groups, max(n_folds, n_chains), seed)
        # There may be fewer groups than folds.
        n_folds = int(self.folds.max()) + 1
        self.holds_out = n_folds > 1 and (options.stops_early or n_chains > 1)
        self.options = replace(options, stops_early=options.stops_early and self.holds_out)
        self._held_out_folds = range(min(n_chains, n_folds)) if self.holds_out else [ALL_IN_BAG]
        self._n_in_bag = n_present * (1 - self.holds_out / n_folds)
        self._statistics = fit_label_statistics(data, self.folds, self._held_out_folds, seed)
        self._n_own_columns = 0
        if self._statistics is not None:
            self._n_own_columns, by_chain = (
                self._statistics.model.n_outputs,
                self._statistics.by_chain,
            )
            bins = device.xp.concatenate(
                [bins, device.put(by_chain.reshape(len(bins), -1))], axis=1
            )
        self._table = TiledTable.of(device, bins, data.labels, weights, self.folds)

    def fit(
        self,
        progress: Progress,
        executor: Executor | None,
        noise_matrix: np.ndarray,
        seconds: float = np.inf,
    ) -> Boosted:
        options, n_shared, n_own = self.options, self.bins.shape[1], self._n_own_columns
        keys = random_keys(self.seed, "chains", range(len(self._held_out_folds))).tolist()
        chains = []
        for number, (key, fold) in enumerate(zip(keys, self._held_out_folds, strict=True)):
            sizes = self._class_sizes(fold, noise_matrix)
            intercepts = scores_of_logs(np.log(sizes / sizes.max())).astype(np.float32)
            own = n_shared + number * n_own + np.arange(n_own)
            chains.append(Chain(key, fold, intercepts, np.append(np.arange(n_shared), own)))
        rules = self._rules(n_shared + n_own, noise_matrix)
        progress.begin("Boosting", None if options.stops_early else options.n_rounds * len(chains))
        batches = [chains] if executor is None else [[chain] for chain in chains]
        # The cluster may have only one thread, which then takes the chains in turn.
        task = _Task(self.device, self._table, rules, options, progress, seconds / len(batches))
        results = map_over(executor, self.device, _grow_chains, task, batches)
        return self._combine(chains, [each for batch in results for each in batch], noise_matrix)

    def _rules(self, n_columns: int, noise_matrix: np.ndarray) -> TreeRules:
        options, fraction = self.options, self.options.subsample
        if fraction is None:
            fraction = min(MAX_SAMPLE_FRACTION, SAMPLE_FACTOR / math.sqrt(self._n_in_bag))
        n_picks = math.ceil(min(MAX_COLUMN_FRACTION * n_columns, COLUMN_FACTOR * n_columns**0.5))
        if options.max_features != "auto":
            n_picks = count_features(options.max_features, n_columns)
        penalties = options.l2, options.min_hessian, options.min_gain
        size = 0 if fraction == 1 else math.ceil(fraction * self._n_in_bag)
        shape = options.learning_rate, options.max_depth
        return TreeRules(*shape, *penalties, size, n_picks, noise_matrix, options.rate_growth)

    def _class_sizes(self, fold: int, noise_matrix: np.ndarray) -> np.ndarray:
        """The true classes' weights outside a fold. Each gets half a row more."""
        labels, n_classes = self.data.labels, self.data.n_classes
        given = np.bincount(labels, self.weights * (self.folds != fold), n_classes)
        # Sampling error could make a rare class's corrected size negative.
        return np.maximum(np.linalg.lstsq(noise_matrix.T, given)[0], given / 10) + 0.5

    def _combine(self, chains: list[Chain], grown: list[Grown], matrix: np.ndarray) -> Boosted:
        """All the chains are cut at the round where the sum of their losses is lowest."""
        n_rounds = max(len(each.losses) for each in grown)
        losses = np.sum([np.pad(g.losses, (0, n_rounds - len(g.losses)), "edge") for g in grown], 0)
        if self.options.stops_early:
            n_rounds = int(np.argmin(losses)) + 1
        parts, folds, scores = [], [], []
        gains = np.zeros(len(chains[0].columns))
        for number, (chain, own) in enumerate(zip(chains, grown, strict=True)):
            parts.append(trees := own.trees.part(0, n_rounds).reading(chain.columns))
            folds.append(rows := np.flatnonzero(self.folds == chain.fold))
            bins = self._bins_of(number, rows)
            scores.append(to_host(trees.scores(self.device, bins)) + chain.intercepts)
            columns = trees.split_columns()
            gains += np.bincount(columns, own.gains[: len(columns)], len(gains))

        rounds = np.concatenate([np.arange(len(trees)) for trees in parts])
        trees = ScoreTrees.concatenate(parts).take(np.argsort(rounds, kind="stable"))
        model = AdditiveModel(
            self.binner,
            replace(trees, values=trees.values / np.float32(len(chains))),
            np.array([chain.intercepts for chain in chains], np.float64).mean(axis=0),
            np.bincount(rounds),
            None if self._statistics is None else self._statistics.model,
        )
        held_out, sizes = np.concatenate(folds), self._class_sizes(ALL_IN_BAG, matrix)
        losses = losses[:n_rounds] / self.weights[held_out].sum() if self.holds_out else losses[:0]
        own_scores = np.concatenate(scores, dtype=np.float64)
        statistics = self._statistics.of_chains if self._statistics else [None] * len(chains)
        alone = [
            AdditiveModel(
                self.binner, trees, chain.intercepts.astype(float), np.ones(len(trees), int), own
            )
            for chain, trees, own in zip(chains, parts, statistics, strict=True)
        ]
        return Boosted(model, gains, matrix, sizes, held_out, own_scores, losses, alone)

    def _bins_of(self, chain: int, rows: np.ndarray) -> Array:
        device, statistics = self.device, self._statistics
        bins = self.bins[device.put(rows)]
        if statistics is None:
            return bins
        return device.xp.concatenate([bins, device.put(statistics.by_chain[rows, chain])], axis=1)


def _grow_chains(task: _Task, chains: Sequence[Chain]) -> list[Grown]:
    """A GPU advances many chains in each launch. On the CPU each thread has a chain of its own."""
    device = task.device
    if not isinstance(device, Cpu):
        size = device.batch_size(chain_bytes(task.table, task.rules))
        spans = spans_of(len(chains), size)
        task = replace(task, seconds=task.seconds / len(spans))
        return [each for span in spans for each in _grow(task, chains[span])]
    if len(chains) == 1:
        return _grow(task, chains)
    task = replace(task, seconds=task.seconds / math.ceil(len(chains) / device.n_threads))

    def grow_alone(chain: Chain) -> Grown:
        with Cpu(max(1, device.n_threads // len(chains))) as cpu:
            return _grow(replace(task, device=cpu), [chain], partial(bool, device.interrupted))[0]

    return device.map(grow_alone, chains, np.inf)


def _grow(
    task: _Task, chains: Sequence[Chain], is_interrupted: Callable[[], bool] = bool
) -> list[Grown]:
    """Each chain stops by its own losses, so it comes out the same in any company."""
    options, batch = task.options, Chains(task.device, task.table, task.rules, chains)
    steps: list[list[Grown]] = [[] for _ in chains]
    running, deadline = list(range(len(chains))), time.monotonic() + task.seconds
    while running and batch.n_rounds < options.n_rounds and not is_interrupted():
        rounds = batch.advance(min(ROUNDS_PER_STEP, options.n_rounds - batch.n_rounds))
        task.progress.advance(len(rounds.rules) * len(running))
        for k in tuple(running):
            trees, gains = flatten(rounds.rules[:, k], rounds.values[:, k], rounds.gains[:, k])
            steps[k].append(Grown(trees, rounds.losses[:, k], gains))
            losses = np.concatenate([step.losses for step in steps[k]])
            if options.stops_early and _has_stalled(losses, task.rules.rate_in(len(losses))):
                running.remove(k)
        if time.monotonic() > deadline:
            break
    return [
        Grown(ScoreTrees.concatenate(trees), np.concatenate(losses), np.concatenate(gains))
        for trees, losses, gains in (zip(*own, strict=True) for own in steps)
    ]


def _has_stalled(losses: np.ndarray, learning_rate: float) -> bool:
    patience = math.ceil(PATIENCE / learning_rate + len(losses) / 10)
    if len(losses) <= patience:
        return False
    return losses[-patience:].min() >= losses[:-patience].min() * (1 - TOLERANCE)
