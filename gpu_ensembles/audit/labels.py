"""Finding the wrong labels in a table."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.audit.findings import Findings, column_labels, leave_out_ids
from gpu_ensembles.audit.label_issues import LabelIssues, suggest_labels, with_unlabelled
from gpu_ensembles.audit.result import LabelAudit
from gpu_ensembles.audit.user_probabilities import look_in_sample, read_probabilities
from gpu_ensembles.dask.partitions import is_partitioned, workers_of
from gpu_ensembles.data.alignment import align, index_of, select_rows
from gpu_ensembles.data.copies.search import Repeats, with_copies_grouped
from gpu_ensembles.data.encoding import TableEncoder, fit_encoder
from gpu_ensembles.data.labelled_rows import LabelledRows
from gpu_ensembles.data.labels import encode_labels, require_labels
from gpu_ensembles.data.leaks import find_leaks
from gpu_ensembles.data.targets import refuse_measurement
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import encode_groups
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import count_threads
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.device.rowwise import by_rows
from gpu_ensembles.estimators.robust import RobustClassifier
from gpu_ensembles.noise.known_noise import KnownNoise, read_noise
from gpu_ensembles.noise.noise_fitting import fit_noise_model
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.training.executor import Executor
from gpu_ensembles.training.scoring import ScoredRows

NAME = "audit_labels"


def audit_labels(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    confirmed: Any = None,
    pred_probs: Any = None,
    noise: Any = "auto",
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
        The rows of a group do not vouch for each other. Copies of a row are grouped anyway.
    confirmed : booleans of shape (n_rows,), row positions from 0, or pandas Index, optional
        Rows whose labels are known to be right. They are never flagged. An Index holds row
        labels, such as those of `most_suspect().index`.
    pred_probs : array or table of shape (n_rows, n_classes), optional
        Out-of-sample probabilities from your own model, to use in place of ours. Columns follow
        the sorted labels, or are named by them, with or without the prefix `probability_`.
    noise : "auto", float or matrix of shape (n_classes, n_classes), default="auto"
        As for `RobustClassifier`: the noise rate or matrix, if you know it.
    drop_ids : bool, default=True
        Whether to leave out columns that look like row IDs or free text. In a table sorted by
        label, an ID would make every label look right. With `pred_probs` they are only named.
    time_limit, device, n_jobs, random_state, verbose
        As for `RobustClassifier`. The seed is fixed by default, so that a review can be repeated.
    client : dask.distributed.Client, optional
        As for `fit`. With a Dask table, the result's `table` is a Dask DataFrame.
    """
    if X is None and pred_probs is None:
        raise ValueError("audit_labels needs X, or pred_probs from your own model.")
    model = RobustClassifier(
        noise=noise,
        time_limit=time_limit,
        oob_score=True,
        device=device,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
    )
    model._check_parameters()
    with workers_of(client, X, device) as workers:
        if not is_partitioned(X):
            return _audit(model, workers, X, y, groups, confirmed, pred_probs, drop_ids)
        if confirmed is not None or pred_probs is not None:
            raise ValueError("confirmed and pred_probs need a table in memory, not a Dask table.")
        from gpu_ensembles.audit.partitioned import audit_partitions

        return audit_partitions(model, workers, X, y, groups, drop_ids)


def _audit(
    model: RobustClassifier,
    executor: Executor | None,
    X: Any,
    y: Any,
    groups: Any,
    confirmed: Any,
    pred_probs: Any,
    drop_ids: bool,
) -> LabelAudit:
    n_threads = count_threads(model.n_jobs)
    encoder, values = _read_table(X, pred_probs is None, n_threads)
    n_rows = len(pred_probs if values is None else values)
    require_labels(y, NAME)
    whole_index = index_of(X, y)
    rows = LabelledRows.read(align(y, whole_index, "y"), n_rows)
    classes, labels = encode_labels(rows.y, rows.y.n_rows, NAME)
    known, on_all_rows = read_noise(model.noise, classes), rows.restore(labels, -1)
    is_confirmed = rows.take(select_rows(confirmed, whole_index, n_rows, "confirmed"), "confirmed")
    groups = encode_groups(rows.take(align(groups, whole_index, "groups"), "groups"), len(labels))
    index, findings, redundancy = whole_index, Findings(), 1.0
    if rows.n_unlabelled:
        index = (pd.RangeIndex(n_rows) if index is None else index)[rows.positions]

    if encoder is not None and values is not None:
        kept, values, findings = leave_out_ids(X, encoder, values, on_all_rows, drop_ids)
        names, encoder = (
            column_labels(X, encoder),
            encoder.only(kept) if findings.ids_left_out else encoder,
        )
        if pred_probs is None:
            refuse_measurement(rows, classes, labels, values)
        repeats = Repeats.find(values, encoder.n_categories, labels, n_threads)
        data = TrainingSet(values, encoder.n_categories, classes, labels, None, groups)
        data, redundancy = with_copies_grouped(data, repeats.copies), repeats.copies.redundancy
        leaks = find_leaks(values, encoder.n_categories, labels, lambda: data.groups)
        findings = replace(
            findings,
            leaking_columns=[names[kept[j]] for j in leaks],
            conflicts=repeats.identical.with_conflicts(labels).as_series(index),
            copies=repeats.copies.as_series(index),
        )
        if pred_probs is None:
            model._describe_table(encoder, classes)
            model = model._trained(data, executor=executor)
            noise, probabilities = model.model_.noise, model.oob_decision_function_
    if pred_probs is not None:
        pred_probs = align(pred_probs, whole_index, "pred_probs")
        given = read_probabilities(pred_probs, classes, on_all_rows)
        on_labelled = rows.take(given, "pred_probs")
        findings = replace(
            findings, ids_left_out=False, in_sample=look_in_sample(on_labelled, labels)
        )
        noise = _noise_in(on_labelled, classes, labels, known, redundancy)
        probabilities = by_rows(noise.true_class_probabilities, on_labelled, n_threads=n_threads)
    issues = LabelIssues.reach(noise, probabilities, labels, is_confirmed, n_threads)
    table, fitted = issues.table(classes, index), model if pred_probs is None else None
    if rows.n_unlabelled:
        if fitted is None:
            unlabelled = noise.true_class_probabilities(given[~rows.mask])
            suggested = classes[unlabelled.argmax(axis=1)]
        else:
            suggested = suggest_labels(fitted, X, rows)
            fitted._restore_rows(rows)
        table = with_unlabelled(table, rows, suggested, whole_index)
        findings = replace(findings, n_unlabelled=rows.n_unlabelled)
    audit = LabelAudit._assemble(table, issues.counts, classes, noise, known, findings, fitted)
    return replace(audit, _has_index=whole_index is not None)


def _read_table(X: Any, is_needed: bool, n_threads: int) -> tuple[TableEncoder | None, Array]:
    """Beside the user's own probabilities X may be anything, and is examined only if it can be."""
    if X is not None:
        with suppress(*() if is_needed else (TypeError, ValueError)):
            return fit_encoder(X, NAME, n_threads)
    return None, None


def _noise_in(
    probabilities: np.ndarray,
    classes: np.ndarray,
    labels: np.ndarray,
    known: KnownNoise,
    redundancy: float,
) -> NoiseModel:
    scored, sizes = ScoredRows(None, classes, labels, None).thinned(0), np.bincount(labels)
    sample = probabilities if scored.rows is None else probabilities[scored.rows]
    with one_blas_thread():
        return fit_noise_model(
            sample, scored.labels, scored.weights, known, sizes, redundancy=redundancy
        )
