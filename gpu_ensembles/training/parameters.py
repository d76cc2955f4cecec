"""Checks of the parameters that estimators share.

scikit-learn's `check_scalar` would accept NaN and booleans, and could not name options like "auto".
"""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from gpu_ensembles.data.limits import MAX_MEMBERS
from gpu_ensembles.device.choice import check_n_jobs

MAX_SAMPLING_RATE = 100


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_integer or not low <= int(value) <= high:
        bounds = f"from {low} to {high:,}" if high < math.inf else f"of at least {low}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def check_positive(name: str, value: Any, high: float, also: str = "") -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) <= high:
        raise ValueError(
            f"{name} must be {also}a number above 0 and up to {high:g}, not {value!r}."
        )
    return float(value)


def check_nonnegative(name: str, value: Any) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}.")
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
    fraction = check_positive("max_features", max_features, 1, '"sqrt", "log2", None, a count, or ')
    return max(1, int(fraction * n_features))


def require_left_out_rows(subject: str, sampling_rate: float | str, replace: bool) -> None:
    if sampling_rate == 1 and not replace:
        raise ValueError(
            f"{subject} needs rows that are left out, but with replace=False and "
            "sampling_rate=1 every member sees them all."
        )


def check_shared(parameters: Mapping[str, Any]) -> None:
    """Check those of an estimator's parameters that mean the same in every estimator."""
    given = parameters.get
    check_n_jobs(given("n_jobs"))
    get_scorer(given("scoring"))
    count_features(given("max_features"), 1)
    for name in "n_estimators", "n_searches":
        check_integer(name, given(name, 1), 1, MAX_MEMBERS)
    check_integer("min_samples_leaf", given("min_samples_leaf", 1), 1)
    for name, low in ("max_depth", 1), ("max_rows", 2):
        if given(name) is not None:
            check_integer(name, given(name), low)
    check_choice("splitter", given("splitter", "best"), ("best", "random"))
    for name in "oob_score", "replace":
        check_choice(name, given(name, True), (True, False))
    rate, replace = given("sampling_rate", "auto"), given("replace", True)
    if rate != "auto":
        name = "sampling_rate" if replace else "With replace=False, sampling_rate"
        check_positive(name, rate, MAX_SAMPLING_RATE if replace else 1, '"auto" or ')
        if given("oob_score"):
            require_left_out_rows("oob_score=True", rate, replace)
