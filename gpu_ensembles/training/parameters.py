"""Checks of the parameters that estimators share."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        bounds = f"from {least} to {most:,}" if most < math.inf else f"of at least {least}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def check_positive(name: str, value: Any, most: float, also: str = "") -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) <= most:
        raise ValueError(
            f"{name} must be {also}a number above 0 and up to {most:g}, not {value!r}."
        )
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def grid_values(given: Any, default: Any) -> list[Any]:
    """The values to search, still unchecked, from None, one value or several."""
    values = default if given is None else given
    is_list = isinstance(values, Sequence) and not isinstance(values, str)
    is_array = isinstance(values, np.ndarray) and values.ndim > 0
    return list(values) if (is_list or is_array) and len(values) else [values]


def count_features(max_features: Any, n_features: int) -> int:
    """Read `max_features` as scikit-learn does."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        check_choice("max_features", max_features, ("sqrt", "log2"))
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if isinstance(max_features, Integral):
        return min(check_integer("max_features", max_features, 1), n_features)
    share = check_positive("max_features", max_features, 1, '"sqrt", "log2", None, a count, or ')
    return max(1, int(share * n_features))
