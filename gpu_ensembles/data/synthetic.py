"""Breiman's synthetic problems, whose true class probabilities are known."""

from collections.abc import Callable
from numbers import Integral
from typing import TypeAlias

import numpy as np
from scipy.special import log_ndtr, logsumexp, softmax
from sklearn.utils import check_random_state

Seed: TypeAlias = int | np.random.RandomState | None
Problem: TypeAlias = tuple[np.ndarray, ...]

WAVEFORM_PEAKS = ((7, 15), (7, 11), (15, 11))


def _check_sizes(**sizes: object) -> None:
    for name, size in sizes.items():
        if not isinstance(size, Integral) or isinstance(size, bool) or int(size) < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {size!r}.")


def _problem(
    X: np.ndarray, y: np.ndarray, log_densities: Callable[[], list[np.ndarray]], posterior: bool
) -> Problem:
    return (X, y, softmax(np.stack(log_densities(), axis=1), axis=1)) if posterior else (X, y)


def _log_normal(X: np.ndarray, mean: np.ndarray | float, spread: float = 1) -> np.ndarray:
    return -np.square((X - mean) / spread).sum(axis=1) / 2 - X.shape[1] * np.log(spread)


def make_twonorm(
    n_rows: int = 300,
    n_features: int = 20,
    *,
    return_posterior: bool = False,
    random_state: Seed = None,
) -> Problem:
    """Two unit normals at plus and minus 2 / sqrt(n_features) in every coordinate.

    Like the other problems, it returns `X, y`, and with `return_posterior` also each row's true
    class probabilities. Classes are equally likely.
    """
    _check_sizes(n_rows=n_rows, n_features=n_features)
    rng, a = check_random_state(random_state), 2 / np.sqrt(n_features)
    y = rng.randint(2, size=n_rows)
    X = rng.normal(size=(n_rows, n_features)) + np.where(y, -a, a)[:, None]
    return _problem(X, y, lambda: [_log_normal(X, a), _log_normal(X, -a)], return_posterior)


def make_threenorm(
    n_rows: int = 300,
    n_features: int = 20,
    *,
    return_posterior: bool = False,
    random_state: Seed = None,
) -> Problem:
    """An even mix of Twonorm's two classes, against a normal whose mean alternates in sign."""
    _check_sizes(n_rows=n_rows, n_features=n_features)
    rng, a = check_random_state(random_state), 2 / np.sqrt(n_features)
    y, alternating = rng.randint(2, size=n_rows), a * (-1.0) ** np.arange(n_features)
    means = np.where(y[:, None], alternating, rng.choice([a, -a], (n_rows, 1)))
    X = rng.normal(size=(n_rows, n_features)) + means

    def log_densities() -> list[np.ndarray]:
        mixed = logsumexp([_log_normal(X, a), _log_normal(X, -a)], axis=0, b=0.5)
        return [mixed, _log_normal(X, alternating)]

    return _problem(X, y, log_densities, return_posterior)


def make_ringnorm(
    n_rows: int = 300,
    n_features: int = 20,
    *,
    return_posterior: bool = False,
    random_state: Seed = None,
) -> Problem:
    """A normal of variance 4 around a unit normal at 1 / sqrt(n_features) in every coordinate."""
    _check_sizes(n_rows=n_rows, n_features=n_features)
    rng, a = check_random_state(random_state), 1 / np.sqrt(n_features)
    y, noise = rng.randint(2, size=n_rows), rng.normal(size=(n_rows, n_features))
    X = np.where(y[:, None], noise + a, 2 * noise)
    return _problem(X, y, lambda: [_log_normal(X, 0, 2), _log_normal(X, a)], return_posterior)


def make_waveform(
    n_rows: int = 300, *, return_posterior: bool = False, random_state: Seed = None
) -> Problem:
    """Three classes of 21 features: a random blend of two triangular waves, plus unit noise."""
    _check_sizes(n_rows=n_rows)
    rng = check_random_state(random_state)
    waves = np.maximum(6 - np.abs(np.arange(1, 22) - np.array(WAVEFORM_PEAKS)[:, :, None]), 0)
    y, blend = rng.randint(3, size=n_rows), rng.rand(n_rows, 1)
    X = blend * waves[y, 0] + (1 - blend) * waves[y, 1] + rng.normal(size=(n_rows, 21))
    return _problem(X, y, lambda: [_log_segment(X, *pair) for pair in waves], return_posterior)


def _log_segment(X: np.ndarray, end: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The log density of a unit normal whose mean is uniform on a segment."""
    length = np.linalg.norm(end - start)
    along = (X - start) @ (end - start) / length
    # The density along the segment is (Phi(t) - Phi(t - length)) / length. By symmetry t is
    # measured from the nearer end, where the difference does not round to zero.
    near = np.minimum(along, length - along)
    inside = log_ndtr(near) + np.log1p(-np.exp(log_ndtr(near - length) - log_ndtr(near)))
    return _log_normal(X, start) + along**2 / 2 + inside - np.log(length)
