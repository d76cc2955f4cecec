"""Fitting a model together with a score on rows that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupShuffleSplit

from gpu_ensembles.cli.reviewed import ReviewedRows
from gpu_ensembles.estimators.robust import RobustClassifier
from gpu_ensembles.tables.parts import Table
from gpu_ensembles.tables.training import TrainingTable

HELD_OUT_FRACTION = 0.2
# The AUC is taken on evenly spaced rows, at most this many cells of rows by classes.
MAX_RANKED_CELLS = 2**21
# A class that got no vote counts as in scikit-learn's `log_loss`.
MIN_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Score:
    kind: str  # "out-of-bag" or "held-out"
    rows: int
    accuracy: float
    balanced_accuracy: float  # the mean of the classes' recalls
    baseline: float  # the accuracy of always answering the commonest class
    auc: float | None  # the mean over the classes, each against the rest
    log_loss: float


@dataclass(frozen=True)
class Predictions:
    """A summary of the predictions on some unseen rows. Several add up to one `Score`."""

    counts: np.ndarray  # by class: the number of rows, and the number predicted right
    loss: float  # the log loss, summed over the rows
    labels: np.ndarray  # of a sample of the rows, for the AUC
    probabilities: np.ndarray

    @classmethod
    def of(
        cls,
        y: Any,
        probabilities: np.ndarray,
        classes: np.ndarray,
        matrix: np.ndarray | None,
        n_parts: int = 1,
    ) -> Self:
        """With a noise `matrix`, P(given label j) = sum over k of P(class k) matrix[k, j]."""
        labels = pd.Index(classes).get_indexer(y)
        # The reviews may have corrected every row of a class, which the model then lacks.
        voted = ~np.isnan(probabilities[:, 0]) & (labels >= 0)
        if not voted.all():
            labels, probabilities = labels[voted], probabilities[voted]
        hits = probabilities.argmax(axis=1) == labels
        counts = np.stack([np.bincount(labels, each, len(classes)) for each in (None, hits)])
        if matrix is None:
            own = probabilities[np.arange(len(labels)), labels]
        else:
            own = np.einsum("rc,rc->r", probabilities, matrix.T[labels])
        step = 1 + probabilities.size * n_parts // MAX_RANKED_CELLS
        sample = probabilities[::step] if matrix is None else probabilities[::step] @ matrix
        return cls(counts, -np.log(own.clip(MIN_PROBABILITY)).sum(), labels[::step], sample)


@dataclass(frozen=True)
class EmptiedRows:
    """Rows reviewed as "(wrong)" leave the training, but must not leave the score."""

    X: pa.Table
    labels: list[Any]

    @classmethod
    def find(cls, table: Table, reviews: ReviewedRows) -> Self | None:
        replaced = reviews.replaced_labels(table.sample.y.categories)

        def of_part(part: TrainingTable) -> tuple[pa.Table, np.ndarray]:
            rows = part.rows[len(part.y) :]
            is_emptied = np.isin(rows, list(replaced))
            return part.features[len(part.y) :].filter(is_emptied), rows[is_emptied]

        found = table.parts.map(of_part).gather() if replaced else []
        if not (labels := [replaced[row] for _, rows in found for row in rows.tolist()]):
            return None
        return cls(pa.concat_tables([X for X, _ in found], promote_options="permissive"), labels)


def fit_and_score(
    model: Any, table: Table, seed: int, reviews: ReviewedRows, emptied: EmptiedRows | None
) -> Score | None:
    """Fit `model` on all rows. The score is None if too few rows could be kept unseen.

    It is against the labels as first given. Most reviewed rows were chosen because a model
    disagreed with them, so their corrections would raise the score of an unchanged model.
    `RobustClassifier` gets a table with those labels, and the others one with the corrections.
    """
    is_robust, parameters = isinstance(model, RobustClassifier), model.get_params(deep=False)
    X, y, classes = table.field("X"), table.field("y"), table.sample.y.categories
    if is_robust:
        # It keeps the copies of a row together by itself.
        arguments, replaced = {"groups": table.field("groups")}, {}
        if reviewed := reviews.argument(classes):
            y, arguments["reviewed"] = table.field("labels"), reviewed
    else:
        arguments = {"groups": table.groups_with_copies()}
        replaced = reviews.replaced_labels(classes)
    given = table.parts.map(partial(_first_labels, replaced))
    sees_all_rows = parameters.get("replace") is False and parameters.get("sampling_rate") == 1
    if "oob_score" not in parameters or sees_all_rows:
        data = X, np.asarray(y), np.asarray(table.join(given)), arguments["groups"]
        score = _held_out_score(clone(model), *data, emptied, seed, table.client)
        model.fit(X, y, **arguments, client=table.client)
        return score
    model.set_params(oob_score=True).fit(X, y, **arguments, client=table.client)
    summarise = partial(
        Predictions.of,
        classes=model.classes_,
        matrix=getattr(model, "noise_matrix_", None),
        n_parts=len(table.parts.items),
    )
    votes = table.parts.split(model.oob_decision_function_, "the votes")
    # Votes on each training row have no use in a model file, and can outweigh the model.
    del model.oob_decision_function_
    parts = given.map(summarise, votes).gather()
    if emptied:
        parts.append(summarise(emptied.labels, model.predict_proba(emptied.X)))
    return score_of("out-of-bag", parts)


def _first_labels(replaced: dict[int, Any], part: TrainingTable) -> Any:
    if not replaced:
        return part.y
    rows, labels = part.rows[: len(part.y)], np.array(part.y, object)
    places = np.flatnonzero(np.isin(rows, list(replaced)))
    labels[places] = [replaced[row] for row in rows[places].tolist()]
    return labels


def _held_out_score(
    model: Any,
    X: Any,
    y: np.ndarray,
    given: np.ndarray,
    groups: np.ndarray | None,
    emptied: EmptiedRows | None,
    seed: int,
    client: Any,
) -> Score | None:
    splitter = GroupShuffleSplit(1, test_size=HELD_OUT_FRACTION, random_state=seed)
    train, test = next(splitter.split(y, groups=np.arange(len(y)) if groups is None else groups))
    if len(pd.unique(y[train])) < 2:
        return None
    groups = None if groups is None else groups[train]
    model.fit(X.take(train), y[train], groups=groups, client=client)
    # A class that only the held-out rows have gets a probability of 0.
    classes = np.sort(pd.unique(y))

    def summarise(labels: Any, rows: Any) -> Predictions:
        predicted = pd.DataFrame(model.predict_proba(rows), columns=model.classes_)
        probabilities = predicted.reindex(columns=classes, fill_value=0).to_numpy()
        return Predictions.of(labels, probabilities, classes, None)

    parts = [summarise(given[test], X.take(test))]
    if emptied:
        step = round(1 / HELD_OUT_FRACTION)
        parts.append(summarise(emptied.labels[::step], emptied.X[::step]))
    return score_of("held-out", parts)


def score_of(kind: str, parts: Sequence[Predictions]) -> Score | None:
    counts = np.sum([part.counts for part in parts], axis=0)
    sizes, hits = counts[:, counts[0] > 0]
    if not (n_rows := int(sizes.sum())):
        return None
    labels = np.concatenate([part.labels for part in parts])
    probabilities = np.concatenate([part.probabilities for part in parts])
    return Score(
        kind,
        n_rows,
        accuracy=float(hits.sum() / n_rows),
        balanced_accuracy=float((hits / sizes).mean()),
        baseline=float(sizes.max() / n_rows),
        auc=_mean_auc(labels, probabilities),
        log_loss=float(sum(part.loss for part in parts) / n_rows),
    )


def _mean_auc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """The mean AUC of each class against the rest, over the classes that occur."""
    if len(present := np.unique(labels)) < 2:
        return None
    return float(roc_auc_score(labels[:, None] == present, probabilities[:, present]))
