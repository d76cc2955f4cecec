"""Running the two stages of cleansing on some rows of the user's own table."""

from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, module_of, to_host
from gpu_ensembles.estimators.cleansing.suspects import Suspects
from gpu_ensembles.learners.estimator_inputs import GivenRows
from gpu_ensembles.learners.estimator_traits import gives_probabilities
from gpu_ensembles.training.scoring import ScoredRows


@dataclass(frozen=True)
class CleaningPipeline:
    """`detector` and `final` are unfitted. `groups` keeps rows apart in the detector and the folds.

    `final` gets what the user gave: `data.sample_weights`, unscaled, and `data.groups`.
    """

    table: GivenRows
    data: TrainingSet
    groups: np.ndarray | None
    detector: Any
    final: Any
    relabel: bool
    protect: bool
    client: Any = None

    def can_detect(self, rows: np.ndarray) -> bool:
        needed = (self.data.labels, self.groups)
        return all(each is None or len(pd.unique(each[rows])) > 1 for each in needed)

    def detect(self, rows: np.ndarray) -> tuple[Suspects, float]:
        """The suspects among these rows, by a forest that sees no others, and its sampling rate."""
        data = self.data
        given = ScoredRows(None, data.classes, data.labels, data.weights).take(rows)
        groups = None if self.groups is None else self.groups[rows]
        forest = clone(self.detector).fit(
            self.table[rows].native(None),
            data.classes[given.labels],
            given.weights,
            groups,
            client=self.client,
        )
        present = np.unique(given.labels)
        probabilities = widen(forest.oob_decision_function_, present, data.n_classes)
        suspects = Suspects.find(given, probabilities, self.relabel, self.protect)
        return suspects, forest.sampling_rate_

    def train(self, rows: np.ndarray, labels: np.ndarray) -> Any:
        """A copy of the final estimator, fitted on a copy of these rows."""
        if labels.min() == labels.max():
            raise ValueError(
                f"Cleaning leaves only one class ({self.data.classes[labels[0]]}). "
                "Use protect_classes=True, or a higher threshold."
            )
        options = {
            keyword: values[rows]
            for keyword, values in (
                (fit_keyword(self.final, "sample_weight"), self.data.sample_weights),
                (fit_keyword(self.final, "groups"), self.data.groups),
            )
            if keyword is not None and values is not None
        }
        estimator = clone(self.final)
        if self.client is not None and has_fit_parameter(estimator, "client"):
            options["client"] = self.client
        estimator.fit(self.table[rows].native(None), self.data.classes[labels], **options)
        return estimator

    def votes(self, estimator: Any, labels: np.ndarray, rows: np.ndarray, soft: bool) -> np.ndarray:
        """The votes on these rows of an estimator fitted to `labels`; probabilities if `soft`."""
        X, classes = self.table[rows].native(None), self.data.classes
        if soft and gives_probabilities(estimator):
            return widen(_on_host(estimator.predict_proba(X)), np.unique(labels), len(classes))
        codes = np.searchsorted(classes, _on_host(estimator.predict(X)).ravel())
        return (codes[:, None] == np.arange(len(classes))).astype(np.float32)


def _on_host(answer: Any) -> np.ndarray:
    # cuML answers a frame with a frame.
    return to_host(answer.to_numpy() if hasattr(answer, "to_numpy") else answer)


def widen(columns: Array, present: np.ndarray, n_classes: int, fill: float = 0) -> Array:
    """A column for every class, from a column for each of those `present`."""
    if len(present) == n_classes:
        return columns
    xp = module_of(columns)
    wide = xp.full((len(columns), n_classes), fill, np.float64)
    wide[:, xp.asarray(present)] = columns
    return wide


def fit_keyword(estimator: Any, name: str) -> str | None:
    """The keyword by which its `fit` takes "sample_weight" or "groups", if it does."""
    if hasattr(estimator, "steps"):
        step, last = estimator.steps[-1]
        inner = fit_keyword(last, name)
        return inner and (name if get_config()["enable_metadata_routing"] else f"{step}__{inner}")
    if has_fit_parameter(estimator, name):
        return name
    parameters = signature(estimator.fit).parameters.values()
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
        return None
    # A wrapper such as a grid search hands weights on, and groups only if its splitter asks.
    if name == "groups":
        splitter = get_routing_for_object(getattr(estimator, "cv", None))
        return name if splitter.consumes("split", [name]) else None
    wrapped = getattr(estimator, "estimator", None)
    return name if wrapped is None else fit_keyword(wrapped, name)
