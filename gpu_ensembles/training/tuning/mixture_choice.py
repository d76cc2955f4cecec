"""Choosing a point of the simplex from the mixtures' out-of-bag votes."""

from collections.abc import Sequence

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.training.scoring import SCORED_ROWS, ScoredRows, Scoring
from gpu_ensembles.training.tuning.racing import J_WEIGHT, Race, adjusted_accuracy, youden_j
from gpu_ensembles.training.tuning.simplex import Simplex, count_points

DEFAULT_STEPS = 30
DEFAULT_POINTS = 2_000
MAX_POINTS = 200_000
# The cumulative vote counts of all the ensembles hold about this many cells, of four bytes.
VOTE_CELLS = 2**26
# A mixture that is z standard errors behind the best has the weight exp(-z / TOLERANCE). A lower
# tolerance follows the luck of the out-of-bag scores, which costs most on noisy labels.
TOLERANCE = 1.0
# To keep a rare class, these fractions of the way to each pure ensemble are tried.
MOVES = np.linspace(0, 1, 9)[1:, None]
POINTS_PER_TASK = 16


def count_steps(n_ensembles: int, n_members: int, asked: int | None) -> int:
    """A step is at least one member. By default, the more ensembles, the fewer steps."""
    if asked is None:
        affordable = (
            n for n in range(DEFAULT_STEPS, 1, -1) if count_points(n_ensembles, n) <= DEFAULT_POINTS
        )
        asked = next(affordable, 1)
    n_steps = min(asked, n_members)
    if (n_points := count_points(n_ensembles, n_steps)) > MAX_POINTS:
        raise ValueError(
            f"n_steps={asked} gives {n_points:,} mixtures of {n_ensembles} ensembles, and the "
            f"limit is {MAX_POINTS:,}; lower n_steps."
        )
    return n_steps


def rows_for_mixing(data: TrainingSet, seed: int, simplex: Simplex) -> ScoredRows:
    cells_each = (simplex.cuts.shape[1] - 1) * len(simplex.stops) * data.n_classes
    n_rows = max(1, VOTE_CELLS // cells_each)
    return ScoredRows.for_choosing(data, seed, n_rows if n_rows < SCORED_ROWS else None)


def choose_mixture(
    simplex: Simplex,
    all_counts: Sequence[np.ndarray],
    scored: ScoredRows,
    scoring: Scoring,
    n_threads: int,
) -> tuple[int, np.ndarray, np.ndarray]:
    """The chosen point, and every point's error and score."""
    accuracies, scores, agreement = _score_all(simplex, all_counts, scored, scoring, n_threads)
    # A user's own scorer decides alone.
    error = _standard_error(agreement, scored.weights) if scoring is None else 0
    # A right answer adds to Youden's J as well as to the accuracy.
    error *= 1 + J_WEIGHT * len(scored.classes) / (len(scored.classes) - 1)
    point = _centre_of_best(simplex.compositions, scores, error)
    if scoring is None:
        point = _keeping_rare_classes(point, simplex, all_counts, scored)
    return point, 1 - accuracies, scores


def _score_all(
    simplex: Simplex,
    all_counts: Sequence[np.ndarray],
    scored: ScoredRows,
    scoring: Scoring,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's accuracy and score, and each row's fraction of points that are right."""
    n_points, n_rows = len(simplex.cuts), len(scored.labels)
    weights = weights_or_ones(scored.weights, n_rows)
    accuracies, scores = np.empty((2, n_points))

    def score(points: range) -> np.ndarray:
        n_right = np.zeros(n_rows, np.uint8)
        for point in points:
            votes = simplex.votes(point, all_counts)
            voted = np.einsum("rc->r", votes) > 0
            right = voted & (votes.argmax(axis=1) == scored.labels)
            n_right += right
            total = (weights * voted).sum()
            accuracies[point] = (weights * right).sum() / total if total else np.nan
            if scoring is not None or not total:
                scores[point] = scored.score(votes, scoring)
            else:
                j = youden_j(votes, scored.labels, weights * voted)[0]
                scores[point] = adjusted_accuracy(accuracies[point], j)
        return n_right

    tasks = [range(n_points)[span] for span in spans_of(n_points, POINTS_PER_TASK)]
    agreement, seconds = np.zeros(n_rows), POINTS_PER_TASK * all_counts[0][0].size * 1e-8
    with Cpu(n_threads) as host:
        for span in spans_of(len(tasks), n_threads):
            agreement += np.sum(host.map(score, tasks[span], seconds), axis=0)
    return accuracies, scores, agreement / n_points


def _standard_error(agreement: np.ndarray, weights: np.ndarray | None) -> float:
    """The standard error of the difference in accuracy between two typical mixtures.

    It is sqrt(sum(w^2 * 2 a (1 - a))), for rows of normalised weight w and `agreement` a.
    """
    weights = weights_or_ones(weights, len(agreement))
    fractions = weights / (weights.sum() or 1)
    return float(np.sqrt((fractions**2 * 2 * agreement * (1 - agreement)).sum()))


def _centre_of_best(compositions: np.ndarray, scores: np.ndarray, error: float) -> int:
    """The good point nearest to the mean of all, each weighted by how near it comes to the best.

    The best of hundreds owes its lead partly to luck, and on a small table mostly.
    """
    scores = np.nan_to_num(scores, nan=-np.inf)
    if scores.max() == -np.inf:
        return _nearest(compositions, compositions.mean(axis=0))
    behind = scores.max() - scores
    weights = np.exp(-behind / (TOLERANCE * error)) if error else behind == 0
    good = np.flatnonzero(behind <= error)
    return int(
        good[_nearest(compositions[good], np.average(compositions, axis=0, weights=weights))]
    )


def _keeping_rare_classes(
    point: int, simplex: Simplex, all_counts: Sequence[np.ndarray], scored: ScoredRows
) -> int:
    """This point, or the shortest move toward a pure ensemble that loses fewer rare classes."""
    compositions = simplex.compositions
    start, corners = compositions[point], compositions[compositions.argmax(axis=0)]
    places = np.concatenate([start + MOVES * (corner - start) for corner in corners])
    places = places[np.argsort(np.square(places - start).sum(axis=1), kind="stable")]
    points = list(dict.fromkeys([point, *(_nearest(compositions, place) for place in places)]))
    race: Race[int] = Race(scored, None)
    for each in points:
        race.enter(each, simplex.votes(each, all_counts))
    return points[race.count_lost_classes(points).argmin()]


def _nearest(compositions: np.ndarray, place: np.ndarray) -> int:
    return int(np.square(compositions - place).sum(axis=1).argmin())
