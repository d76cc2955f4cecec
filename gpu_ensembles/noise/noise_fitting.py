"""Fitting a `NoiseModel` to a model's probabilities on rows that it never saw."""

from dataclasses import replace

import numpy as np

from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.noise.calibration import calibrate, odds_factor, softmax
from gpu_ensembles.noise.flip_rates import FlipRates
from gpu_ensembles.noise.known_noise import KnownNoise
from gpu_ensembles.noise.noise_matrix import ConfidentCounts, as_matrix, max_flip_rate
from gpu_ensembles.noise.noise_model import FLAG_ABOVE, NoiseModel, floored_logs
from gpu_ensembles.noise.plateau import plateau_evidence
from gpu_ensembles.noise.trust import label_trust

# Added to the probabilities, over all classes, before their logarithm: zero is not certainty.
FLOOR = 0.25
# The highest odds of a mistake on a hard row. They halve once flips reach the second number.
HARD_ODDS, HARD_HALVED_AT = 1.08, 0.25
# Where labels cannot be checked, this fraction of those that the model disputes is presumed wrong.
PRESUMED_WRONG = 0.2
# The range starts at the first quantile of the flips, or at zero if the second is near zero.
LOW_QUANTILE, ZERO_QUANTILE = 0.2, 0.1
# The standard errors that are added to each end.
LOW_Z, HIGH_Z = 2, 3
# Flips are clear once the range starts at this fraction of their estimate.
CLEAR_FLIPS = 0.25
# A model that ran out of time is not believed if it errs over this fraction of what guessing does.
# Otherwise it may rank hard rows, but with odds that stop short of flagging them.
TIMED_OUT_ERROR, TIMED_OUT_ODDS = 0.7, 0.5
# A plateau moves the odds by this factor at most. Where nearly every label is plainly right or
# wrong, even a small change in their mean would take a huge one.
MAX_PLATEAU_FACTOR = 5
# This fraction of the mistakes on hard rows is taken to be the flips that a plateau then reveals,
# which must not be counted twice.
COUNTED_AS_HARD = 0.5
# Before any calibration, each row is counted under its likeliest class.
FIRST_INVERSE_TEMPERATURE = 30


def fit_noise_model(
    probabilities: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    known: KnownNoise = None,
    class_sizes: np.ndarray | None = None,
    timed_out: bool = False,
    redundancy: float = 1,
) -> NoiseModel:
    """The rows may be a sample of a table with `class_sizes`.

    Copies are no further evidence, so `redundancy` rows of that table count as one.
    """
    weights = weights_or_ones(weights, len(labels))
    kept = weights > 0
    weights = (weights[kept] / weights[kept].mean()).clip(1e-12)
    rows = _Rows(
        probabilities[kept].astype(np.float64), labels[kept], weights, class_sizes, redundancy
    )
    if timed_out and rows.disputed > TIMED_OUT_ERROR * (1 - rows.given @ rows.given):
        rows.trust[:] = 0
    if known is None:
        return _hedged(rows, timed_out)
    if isinstance(known, float):
        return _with_rate(rows, known)
    model = rows.calibrated(known)
    rate, error = model.flip_rate, 2 * rows.standard_error(model.flip_rate)
    return replace(model, base_rate=rate, low=max(0, rate - error), high=rate + error)


def unchecked_noise_model(class_sizes: np.ndarray, known: KnownNoise) -> NoiseModel:
    """For labels that are taken as given, since no model could be tried on unseen rows."""
    n_classes, priors = len(class_sizes), class_sizes / class_sizes.sum() + 1e-12
    zeros, ones, guessing = np.zeros(n_classes), np.ones(n_classes), float(1 - priors @ priors)
    model = NoiseModel(1.0, zeros, _floors(priors), np.eye(n_classes), priors, zeros, ones)
    if known is None:
        return replace(model, base_rate=PRESUMED_WRONG * guessing, high=guessing)
    rate = known if isinstance(known, float) else replace(model, matrix=known).flip_rate
    return replace(model, trust=zeros if rate else ones, base_rate=rate, low=rate, high=rate)


class _Rows:
    """`weights` have a mean of one. `disputed` is the fraction of labels that the model rejects."""

    def __init__(
        self,
        probabilities: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        class_sizes: np.ndarray | None,
        redundancy: float,
    ) -> None:
        self.probabilities, self.labels, self.weights = probabilities, labels, weights
        self.n_rows, self.n_classes = probabilities.shape
        self.given = np.bincount(labels, weights, self.n_classes) / self.n_rows
        self.disputed = float(weights @ (probabilities.argmax(axis=1) != labels) / self.n_rows)
        self.floors = _floors(self.given + 1 / self.n_rows)
        self.logs = floored_logs(probabilities, self.floors)
        sampled = np.bincount(labels, minlength=self.n_classes)
        # Reviews move rows out of a class, which may leave it fewer than were given its label.
        n_unsampled = np.maximum((sampled if class_sizes is None else class_sizes) - sampled, 0)
        self.redundancy = 1 + (redundancy - 1) * self.n_rows / (self.n_rows + n_unsampled.sum())
        self.trust = label_trust(probabilities, labels, weights, n_unsampled, self.redundancy)

    def calibrated(self, matrix: np.ndarray) -> NoiseModel:
        inverse_temperature, offsets = calibrate(self.logs, self.labels, self.weights, matrix)
        priors = (
            self.weights @ softmax(inverse_temperature * self.logs + offsets) / self.n_rows + 1e-12
        )
        ones = np.ones(self.n_classes)
        return NoiseModel(
            inverse_temperature, offsets, self.floors, matrix, priors, self.trust, ones
        )

    def p_wrong(self, model: NoiseModel) -> np.ndarray:
        return model.p_wrong(model.true_class_probabilities(self.probabilities), self.labels)

    def standard_error(self, rate: float, fraction: float = 1) -> float:
        """Of a rate that is counted on this fraction of the rows."""
        variance = (rate * (1 - rate) + 1 / self.n_rows) * self.redundancy / fraction
        return float(np.sqrt(variance * (self.weights @ self.weights)) / self.n_rows)

    def infer_flips(self) -> tuple[FlipRates, ConfidentCounts]:
        """Noise that depends on the class moves the boundaries, and so which rows are confident.

        A first pass puts all disagreement down to flips. That gives the same boundaries whatever
        noise the labels have, and the rows are counted again within those.
        """
        counts = ConfidentCounts.count(
            FIRST_INVERSE_TEMPERATURE * self.logs, self.labels, self.weights
        )
        first = self.calibrated(as_matrix(counts.upper_rates(), counts.destinations()))
        logits = first.inverse_temperature * self.logs + first.offsets
        counts = ConfidentCounts.count(logits, self.labels, self.weights)
        errors = 1 - self.weights @ np.square(softmax(logits)) / self.n_rows / first.priors
        return FlipRates.infer(counts.divided_by(self.redundancy), first.priors, errors), counts


def _hedged(rows: _Rows, timed_out: bool) -> NoiseModel:
    flips, counts = rows.infer_flips()
    model = rows.calibrated(_discount(as_matrix(flips.mean(), counts.destinations()), rows.trust))
    error = LOW_Z * rows.standard_error(rows.disputed, counts.fraction)
    is_believed = rows.given @ rows.trust > 0.5 and not timed_out
    has_flips = is_believed and flips.quantile(ZERO_QUANTILE) > error
    hard_odds = TIMED_OUT_ODDS if timed_out else HARD_ODDS
    model = replace(
        model,
        hard_odds=hard_odds / (1 + model.flip_rate / HARD_HALVED_AT),
        base_rate=PRESUMED_WRONG * rows.disputed,
        low=flips.quantile(LOW_QUANTILE) - error if has_flips else 0.0,
        high=min(1.0, rows.disputed + HIGH_Z * rows.standard_error(rows.disputed)),
    )
    clarity = min(1, model.low / (CLEAR_FLIPS * model.flip_rate + 1e-12))
    if not timed_out:
        factor = _plateau_factor(rows, model, flips, counts)
        model = replace(model, odds_scales=factor * model.odds_scales)
    scales = _sparing_scales(rows.p_wrong(model), rows.labels, rows.n_classes)
    return replace(model, odds_scales=model.odds_scales * scales.clip(clarity))


def _plateau_factor(
    rows: _Rows, model: NoiseModel, flips: FlipRates, counts: ConfidentCounts
) -> float:
    """The factor on all labels' odds that moves the mean of `p_wrong` as a plateau moves the flips.

    The matrix stays hedged: people's mistakes show a plateau too, but are not random flips, and
    correcting for them in full makes the true classes' probabilities too confident.
    """
    evidence = plateau_evidence(
        rows.logs, rows.labels, rows.weights, counts, model.priors, rows.redundancy
    )
    level, p_wrong = model.priors @ counts.upper_rates(), rows.p_wrong(model)
    rise = flips.rise_with(evidence, level) * (rows.given @ rows.trust)
    mean = rows.weights @ p_wrong / rows.n_rows
    if rise > 0:
        rise = max(0, rise - COUNTED_AS_HARD * max(0, mean - model.flip_rate))
    factor = odds_factor(p_wrong, rows.weights, mean + rise)
    return float(np.clip(factor, 1 / MAX_PLATEAU_FACTOR, MAX_PLATEAU_FACTOR))


def _with_rate(rows: _Rows, rate: float) -> NoiseModel:
    """The table still says how the wrong labels are spread over the classes."""
    ones = np.ones(rows.n_classes)
    if rate == 0:
        return replace(rows.calibrated(np.eye(rows.n_classes)), trust=ones)
    flips, counts = rows.infer_flips()
    rates = flips.given_total(rate).clip(0, max(rate, max_flip_rate(rows.n_classes)))
    model = rows.calibrated(as_matrix(rates, counts.destinations()))
    scale = odds_factor(rows.p_wrong(replace(model, trust=ones)), rows.weights, rate)
    return replace(model, odds_scales=scale * ones, base_rate=rate, low=rate, high=rate)


def _floors(fractions: np.ndarray) -> np.ndarray:
    """An even floor could be more than a rare class's whole probability, and drown it."""
    return FLOOR * np.sqrt(fractions / len(fractions))


def _sparing_scales(p_wrong: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """For each label, the factor on its odds, up to 1, at which a third of its rows go unflagged.

    Two classes that the features cannot part look as if the smaller were all mistakes. Only clear
    evidence of flips may overrule this factor and flag a label whole.
    """
    sizes = np.bincount(labels, minlength=n_classes)
    # Two more rows are allowed, since a handful may well all be wrong.
    ranks = sizes * 2 // 3 + 2
    ordered = p_wrong[np.lexsort((-p_wrong, labels))]
    last = np.where(ranks < sizes, ordered.take(np.cumsum(sizes) - sizes + ranks, mode="clip"), 0)
    last = last.clip(FLAG_ABOVE, 1 - 1e-9)
    return FLAG_ABOVE / (1 - FLAG_ABOVE) * (1 - last) / last


def _discount(matrix: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The matrix with less noise into and out of classes that are not recognised.

    Discounting only one direction would move the boundary toward the other.
    """
    discounted = matrix * np.minimum(trust, trust[:, None])
    np.fill_diagonal(discounted, 0)
    np.fill_diagonal(discounted, 1 - discounted.sum(axis=1))
    return discounted
