"""Inspects a fitted ensemble: its error by number of members, and the diversity of its members."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.analysis.trials import count_rows
from gpu_ensembles.analysis.votes import codes_of, true_codes
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.cleansed import CleansedClassifier
from gpu_ensembles.estimators.output_codes import OutputCodeClassifier
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.pool import Part, Pool
from gpu_ensembles.training.parameters import check_integer

N_SIZES = 30
# The limit on members in `pairwise_diversity`, whose result grows with their square.
MAX_PAIRED = 2000


def error_by_size(model: Any, X: Any, y: Any, sizes: Any = None) -> pd.Series:
    """The error of the first k members of one of this library's ensembles, for each k in `sizes`.

    By default there are up to 30 sizes, evenly spaced on a log scale, and the last is the whole
    model. The sub-ensembles of a mixture shrink in proportion.
    """
    model = _voting(model)
    n_members = len(model.model_)
    if sizes is None:
        # Odd sizes avoid ties between two classes, which would make the curve zigzag.
        odd = np.geomspace(1, n_members, N_SIZES).astype(int) | 1
        sizes = np.union1d(odd[odd < n_members], [n_members])
    sizes = [check_integer("A size", size, 1, n_members) for size in np.ravel(sizes).tolist()]
    if X is None:
        raise ValueError("X must hold rows: out-of-bag votes are kept only for the whole model.")
    labels = true_codes(model.classes_, y, count_rows(X), X)
    errors = [np.mean(_predict(model, _first(model.model_, size), X) != labels) for size in sizes]
    return pd.Series(errors, pd.Index(sizes, name="members"), name="error")


def member_predictions(model: Any, X: Any, max_members: int = 100) -> np.ndarray:
    """The labels that evenly spaced single members predict, of shape (n_members, n_rows)."""
    model = _voting(model)
    if isinstance(model, OutputCodeClassifier):
        raise TypeError("A member of an output code predicts a group of classes, not a label.")
    members = [(part, k) for part in _parts(model.model_) for k in range(len(part))]
    n_chosen = min(check_integer("max_members", max_members, 1), len(members))
    chosen = (members[k * len(members) // n_chosen] for k in range(n_chosen))
    return model.classes_[np.stack([_predict(model, _run(p, k, k + 1), X) for p, k in chosen])]


def pairwise_diversity(predictions: Any, y: Any) -> pd.DataFrame:
    """Diversity measures of each pair of members, from `predictions` of shape (n_members, n_rows).

    The columns are the pair's mean `error`; the fractions of rows on which they differ
    (`disagreement`) and are both wrong (`double_fault`); Cohen's `kappa` of their labels; and
    Yule's `q` = (a d - b c) / (a d + b c), where a rows have both right, d both wrong, and b and c
    only one right. The last two are 1 for identical members, and NaN where undefined.
    """
    predictions = np.asarray(predictions)
    if predictions.ndim != 2 or not 2 <= len(predictions) <= MAX_PAIRED:
        raise ValueError(
            f"predictions must have a row of labels for each of 2 to {MAX_PAIRED:,} members, "
            f"but has shape {predictions.shape}."
        )
    codes, classes = pd.factorize(predictions.ravel())
    codes, n_rows = codes.reshape(predictions.shape), predictions.shape[1]
    first, second = np.triu_indices(len(codes), 1)

    def overlap(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pair, the rows that `mask` marks for the first, the second, and both."""
        ones = mask.astype(np.float64)
        counts = ones.sum(axis=1)
        return counts[first], counts[second], (ones @ ones.T)[first, second]

    agreed, by_chance = np.zeros((2, len(first)))
    for code in range(len(classes)):
        one, other, both = overlap(codes == code)
        agreed += both / n_rows
        by_chance += one * other / n_rows**2
    one, other, both = overlap(codes != true_codes(classes, y, n_rows))
    alike, unlike = both * (n_rows - one - other + both), (one - both) * (other - both)
    with np.errstate(invalid="ignore"):
        columns = {
            "error": (one + other) / (2 * n_rows),
            "disagreement": 1 - agreed,
            "double_fault": both / n_rows,
            "kappa": (agreed - by_chance) / (1 - by_chance),
            "q": (alike - unlike) / (alike + unlike),
        }
    return pd.DataFrame(columns, pd.MultiIndex.from_arrays([first, second], names=["one", "other"]))


def _voting(model: Any) -> EnsembleClassifier:
    """The ensemble whose members make this model's predictions."""
    check_is_fitted(model)
    if isinstance(model, CleansedClassifier):
        return _voting(model.estimator_)
    if not isinstance(model, EnsembleClassifier):
        raise TypeError(f"This takes an ensemble of this library, not a {type(model).__name__}.")
    return model


def _predict(model: EnsembleClassifier, fitted: Any, X: Any) -> np.ndarray:
    """The class codes that the model would predict if it held only these members."""
    stand_in = copy.copy(model)
    stand_in.model_ = fitted
    return codes_of(model.classes_, stand_in.predict(X), len(X))


def _parts(fitted: Any) -> tuple[Part, ...]:
    fitted = fitted.pool if isinstance(fitted, CorrectedPool) else fitted
    return fitted.parts if isinstance(fitted, Pool) else (fitted,)


def _run(ensemble: Part, first: int, end: int) -> Part:
    if not isinstance(ensemble, Ensemble):
        return ensemble.part(first, end)
    votes = None if ensemble.votes is None else ensemble.votes[first:end]
    return replace(ensemble, members=ensemble.members.part(first, end), votes=votes)


def _first(fitted: Any, size: int) -> Any:
    if isinstance(fitted, CorrectedPool):
        return replace(fitted, pool=_first(fitted.pool, size))
    if not isinstance(fitted, Pool):
        return _run(fitted, 0, size)
    # The parts take turns, each at a pace that is in proportion to its size.
    lengths = [len(part) for part in fitted.parts]
    turns = np.argsort(np.concatenate([(np.arange(n) + 0.5) / n for n in lengths]), kind="stable")
    counts = np.bincount(np.repeat(range(len(lengths)), lengths)[turns[:size]])
    present = np.flatnonzero(counts)
    parts = tuple(_run(fitted.parts[k], 0, int(counts[k])) for k in present)
    if fitted.weights is None:
        return Pool(parts)
    return Pool(
        parts, fitted.weights[present] * fitted.weights.sum() / fitted.weights[present].sum()
    )
