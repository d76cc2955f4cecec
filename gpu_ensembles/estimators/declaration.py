"""Declaring an estimator's parameters once, and the docstring entries that estimators share."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar, dataclass_transform

import numpy as np

ClassWeight: TypeAlias = dict[Any, float] | str | None
Seed: TypeAlias = int | np.random.RandomState | None
Class = TypeVar("Class", bound=type)

_SHARED_TEXT = """
estimator : classifier or Pipeline, optional
    A scikit-learn or cuML classifier to use in place of trees, as in `SubsampledBaggingClassifier`.
sampling_rate : float or "auto", default=DEFAULT
    The size of a member's sample, as a fraction of the rows (or of the groups); above 1 only with
    replacement. "auto" chooses it from out-of-bag votes.
replace : bool, default=DEFAULT
    Whether samples are drawn with replacement.
max_features : {"sqrt", "log2"}, int, float or None, default=DEFAULT
    How many columns a tree searches at each split, or a copy of `estimator` sees: a count, a
    fraction, or None for all.
max_depth : int or None, default=DEFAULT
    The maximum depth of a tree.
min_samples_leaf : int, default=DEFAULT
    The minimum number of distinct rows in a leaf.
class_weight : dict or "balanced", optional
    Weights by label, which multiply `sample_weight`.
oob_score : bool, default=DEFAULT
    Whether to compute `oob_decision_function_` and `oob_score_`. Samples must leave rows out.
scoring : str or callable, optional
    A scikit-learn scorer, for any setting that is "auto" and for any `oob_score_`. The default is
    accuracy, except that "auto" skips a setting that loses much of a rare class's recall.
device : {"auto", "cpu", "cuda", "cuda:N"}, default=DEFAULT
    "auto" takes a working GPU when the job is large enough to gain, or X is on it.
engine : {"auto", "native", "cuml", "sklearn"}, default=DEFAULT
    The library that fits the members. "auto" is "native", or the library of `estimator`. Without
    a GPU, "cuml" falls back to "sklearn".
n_jobs : int, optional
    CPU threads; all cores by default.
random_state : int or RandomState, optional
    One seed gives one model with any number of threads. Native trees are also identical on every
    device; SVMs, networks and rotations agree up to rounding.
verbose : bool, optional
    Whether to show progress. By default long fits do, in a terminal or notebook.
sampling_rate_ : float
    The sampling rate that was used, after any `max_rows`.
sampling_rate_scores_ : dict
    The out-of-bag score of each rate that "auto" tried.
oob_score_ : float
    The score of the rows that have out-of-bag votes.
oob_decision_function_ : ndarray of shape (n_rows, n_classes)
    Out-of-bag class probabilities; NaN for a row that every member saw.
row_weights_ : ndarray of shape (n_rows,)
    The training rows' weights after the last round, which add up to 1.
feature_importances_ : ndarray of shape (n_features,)
    With trees, each column's fraction of the total decrease in Gini impurity.
classes_ : ndarray
    The labels, sorted.
device_ : str
    The device on which the fit ran.
engine_ : str
    The engine that fitted the members.
"""
_SHARED = {
    name: entry for entry, name in re.findall(r"^((\w+) : .*(?:\n .*)+)", _SHARED_TEXT, re.M)
}


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def declare_parameters(cls: Class) -> Class:
    """Give an estimator an `__init__` that stores its annotated fields, as a dataclass's does.

    In its docstring, a line such as `shared: device, n_jobs` becomes the entries of those names.
    """
    dataclass(eq=False, repr=False, match_args=False)(cls)
    # Dask hashes and rebuilds a dataclass from its fields alone, which would lose the fitted model.
    delattr(cls, "__dataclass_fields__")

    def entry(name: str) -> str:
        return _SHARED[name].replace("DEFAULT", repr(getattr(cls, name, None)).replace("'", '"'))

    def entries(line: re.Match[str]) -> str:
        return textwrap.indent("\n".join(map(entry, line[2].split(", "))), line[1])

    cls.__doc__ = re.sub(r"^( *)shared: (.*)", entries, cls.__doc__ or "", flags=re.M)
    return cls
