"""Finding the wrong labels in a table."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from gpu_ensembles.audit.evidence import Evidence
from gpu_ensembles.audit.explain.features import Features
from gpu_ensembles.audit.findings import Findings, examine
from gpu_ensembles.audit.result import LabelAudit
from gpu_ensembles.audit.review_file import read_reviews
from gpu_ensembles.audit.user_probabilities import user_probabilities
from gpu_ensembles.dask.dispatch import for_partitions, map_partitions, open_dataset
from gpu_ensembles.data.alignment import index_of
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.data.labelled_rows import take_rows
from gpu_ensembles.data.labels import require_labels
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.choice import count_threads
from gpu_ensembles.estimators.base import fit_dataset
from gpu_ensembles.estimators.reviewed import Reviews
from gpu_ensembles.estimators.robust import RobustClassifier
from gpu_ensembles.noise.known_noise import check_noise, read_noise
from gpu_ensembles.training.dataset import Dataset, FitInputs, RowLabels
from gpu_ensembles.training.partitions import Partitions

NAME = "audit_labels"


def audit_labels(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    reviewed: Any = None,
    confirmed: Any = None,
    pred_probs: Any = None,
    noise: Any = "auto",
    text: Any = "auto",
    text_model: Any = None,
    drop_ids: bool = True,
    time_limit: float | None = None,
    device: str = "auto",
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool | None = None,
    client: Any = None,
) -> LabelAudit:
    """Estimate, for every row, the probability that its label is wrong.

    Each row is judged by the members of one `RobustClassifier` that never saw it.

    Parameters
    ----------
    X : array or table of shape (n_rows, n_features)
        As for `fit`. With `pred_probs` it may be None, or anything else.
    y : array of shape (n_rows,)
        The labels to check. A row without one is left out of the fit, and gets a suggestion.
        Like `groups`, a pandas Series is matched to X by its index.
    groups : array of shape (n_rows,), optional
        The rows of a group are left out of a sample together. Copies of a row are grouped anyway.
    reviewed : Series, dict, array of shape (n_rows,), or path, optional
        The true labels of rows that someone has checked, chosen in any way; y stays as first
        given. Key them as `table` is indexed, or give a value for every row, missing where nobody
        looked. A label may be a class that y lacks, or "(wrong)" if the right one is unknown.
        A path names a file of decisions that was downloaded from the audit's page.
    confirmed : booleans of shape (n_rows,), row positions from 0, or pandas Index, optional
        Rows whose labels are known to be right. They are never flagged, but unlike `reviewed` they
        say nothing of the other rows. An Index holds row labels, as `most_suspect().index` does.
    pred_probs : array or table of shape (n_rows, n_classes), optional
        Out-of-sample probabilities from your own model, to use in place of ours. Columns follow
        the sorted labels, or are named by them, with or without the prefix `probability_`.
    noise : "auto", float or matrix of shape (n_classes, n_classes), default="auto"
        As for `RobustClassifier`: the noise rate or matrix, if you know it.
    text, text_model
        As for `RobustClassifier`: the columns of free text, and an optional sentence encoder.
    drop_ids : bool, default=True
        Whether to leave out columns that look like row IDs or names. In a table sorted by
        label, an ID would make every label look right. With `pred_probs` they are only named.
    time_limit, device, n_jobs, random_state, verbose
        As for `RobustClassifier`. The seed is fixed by default, so that a review can be repeated.
    client : dask.distributed.Client, optional
        As for `fit`. With a Dask table, the result's `table` is a Dask DataFrame, and `pred_probs`
        is partitioned as y is.
    """
    if X is None and pred_probs is None:
        raise ValueError("audit_labels needs X, or pred_probs from your own model.")
    model: Any = RobustClassifier(
        noise=noise,
        text=text,
        text_model=text_model,
        time_limit=time_limit,
        oob_score=True,
        device=device,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
    )
    check_noise(noise)
    inputs = FitInputs(
        NAME, X, y, groups=groups, n_threads=count_threads(n_jobs), text=TextOptions.of(model)
    )
    with ExitStack() as stack:
        dataset, has_features = _open(stack, inputs, pred_probs, client, device)
        reviews = Reviews.none(dataset.sample.classes, dataset.select_rows(confirmed, "confirmed"))
        if reviewed is not None:
            reviewed = read_reviews(reviewed, dataset.rows, reviews.classes)
            reviews = reviews.add(reviewed, dataset.rows, dataset.has_index)
        known = read_noise(noise, dataset.sample.classes)
        findings = Findings(n_unlabelled=dataset.n_unlabelled)
        if has_features:
            findings = examine(dataset, drop_ids, is_for_fit=pred_probs is None)
        if pred_probs is None:
            model = fit_dataset(model, dataset)
            noise_model, probabilities = model.model_.noise, _model_probabilities(dataset, model)
        else:
            noise_model, probabilities, in_sample = user_probabilities(dataset, pred_probs, known)
            findings, model = replace(findings, in_sample=in_sample), None
        timed_out = model is not None and model.timed_out_
        evidence = Evidence(
            *(dataset.rows, probabilities.persist(), noise_model, known, reviews, findings),
            *(timed_out, dataset.has_index, dataset.n_threads, _categorical_dtype(y)),
        )
        kept = Features.keep(dataset, groups) if has_features else None
        return LabelAudit(**evidence.estimates(), model=model, _evidence=evidence, _features=kept)


def _open(
    stack: ExitStack, inputs: FitInputs, pred_probs: Any, client: Any, device: str
) -> tuple[Dataset, bool]:
    """The dataset, and whether it has X's columns. Beside `pred_probs`, X may be anything."""
    if inputs.X is not None:
        with suppress(*() if pred_probs is None else (TypeError, ValueError)):
            return stack.enter_context(open_dataset(inputs, client, device, encode_all=True)), True
    blank = map_partitions(_blank_table, inputs.X if hasattr(inputs.X, "shape") else inputs.y)
    return stack.enter_context(
        open_dataset(replace(inputs, X=blank, text=TextOptions()), client, device)
    ), False


def _categorical_dtype(y: Any) -> pd.CategoricalDtype | None:
    """The dtype of categorical labels from any library, as pandas has it."""
    if not isinstance(y, pd.Series) and nw.dependencies.is_into_series(y):
        series = nw.from_native(y, series_only=True)
        y = series.head(1).to_pandas() if series.dtype in (nw.Categorical, nw.Enum) else None
        # An Enum is ordered, which older Polars does not tell pandas.
        y = y.cat.as_ordered() if series.dtype == nw.Enum else y
    if not isinstance(dtype := getattr(y, "dtype", None), pd.CategoricalDtype):
        return None
    # Dask may not know the categories without reading the whole column.
    is_known = getattr(getattr(y, "cat", None), "known", True)
    return dtype if is_known else pd.CategoricalDtype([], dtype.ordered)


def _blank_table(rows: Any) -> Any:
    """One constant column, with the length and any index of `rows`."""
    require_labels(rows, NAME)
    zeros, index = (
        np.zeros((rows.shape[0] if hasattr(rows, "shape") else len(rows), 1)),
        index_of(rows),
    )
    return zeros if index is None else pd.DataFrame(zeros, index)


def _model_probabilities(dataset: Dataset, model: RobustClassifier) -> Partitions:
    """Out of bag for the rows that have a label, and predicted for the others."""
    probabilities = dataset.rows.split(model.oob_decision_function_, "the probabilities")
    if not dataset.n_unlabelled:
        return probabilities
    predict = partial(_predict_unlabelled, for_partitions(model, dataset.rows))
    return dataset.rows.map(predict, dataset.rows.split(dataset.X, "X"), probabilities)


def _predict_unlabelled(model: Any, rows: RowLabels, X: Any, known: np.ndarray) -> np.ndarray:
    probabilities = known.copy()
    if len(unlabelled := np.flatnonzero(rows.codes < 0)):
        probabilities[unlabelled] = to_host(model.predict_proba(take_rows(X, unlabelled, "X")))
    return probabilities
