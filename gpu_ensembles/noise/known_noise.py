"""Reading `noise=`, by which users say what they know of their labels."""

from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpu_ensembles.data.values import category_name

# Nothing, the fraction of the labels that are wrong, or P(given | true).
KnownNoise: TypeAlias = float | np.ndarray | None

EXPECTED = 'noise must be "auto", a rate from 0 to below 1, or a matrix of P(given | true)'


def check_noise(noise: Any) -> KnownNoise:
    """All that can be checked before the classes are known."""
    if isinstance(noise, str) and noise == "auto":
        return None
    if isinstance(noise, Real) and not isinstance(noise, bool) and 0 <= float(noise) < 1:
        return float(noise)
    try:
        matrix = np.array(noise, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{EXPECTED}, not {noise!r}.") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{EXPECTED}, not {noise!r}.")
    if not ((matrix >= 0).all() and np.allclose(matrix.sum(axis=1), 1, atol=0.02)):
        raise ValueError(
            "The noise matrix needs a row of probabilities that add up to 1 for each true class, "
            f"but its rows add up to {matrix.sum(axis=1).round(3)}. Is it transposed?"
        )
    return matrix / matrix.sum(axis=1, keepdims=True)


def read_noise(noise: Any, classes: np.ndarray) -> KnownNoise:
    """A matrix comes back in the order of `classes`; a DataFrame's is matched by its labels."""
    known, n_classes = check_noise(noise), len(classes)
    if isinstance(known, float) and known >= 1 - 1 / n_classes:
        raise ValueError(
            f"With {n_classes:,} classes the noise rate must be below {1 - 1 / n_classes:.3g}, "
            f"the rate of random labels, not {known:g}."
        )
    if not isinstance(known, np.ndarray):
        return known
    if len(known) != n_classes:
        raise ValueError(f"The noise matrix has {len(known):,} rows for {n_classes:,} classes.")
    if isinstance(noise, pd.DataFrame):
        known = known[np.ix_(*(_positions(axis, classes) for axis in noise.axes))]
    if not np.diag(known).all() or np.linalg.matrix_rank(known) < n_classes:
        raise ValueError(
            "The noise matrix must leave each class some right labels, and no two classes alike."
        )
    return known


def _positions(names: pd.Index, classes: np.ndarray) -> list[int]:
    found = {category_name(name): position for position, name in enumerate(names)}
    if missing := [label for label in classes if category_name(label) not in found]:
        raise ValueError(
            f"The noise matrix's index and columns must be the classes, but lack {missing[0]}."
        )
    return [found[category_name(label)] for label in classes]
