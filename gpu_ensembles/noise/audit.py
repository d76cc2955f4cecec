"""Finding the wrong labels in a table."""

from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.data.columns import as_array, as_frame
from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.data.labels import encode_labels
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.choice import choose_device
from gpu_ensembles.ensemble.scoring import ScoredRows
from gpu_ensembles.noise.audit_result import Findings, LabelAudit
from gpu_ensembles.noise.findings import find_conflicts, find_ids, find_leaks
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.noise.robust import RobustClassifier

NAME = "audit_labels"


def audit_labels(
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    confirmed: Any = None,
    pred_probs: Any = None,
    drop_ids: bool = True,
    time_limit: float | None = None,
    device: str = "auto",
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool | None = None,
) -> LabelAudit:
    """Estimate, for every row, the probability that its label is wrong.

    Each row is judged by the members of one `RobustClassifier` that never saw it.

    Parameters
    ----------
    X : array or table of shape (n_rows, n_features)
        As for `fit`. It may be None if `pred_probs` is given.
    y : array of shape (n_rows,)
        The labels to check.
    groups : array of shape (n_rows,), optional
        The rows of a group do not vouch for each other.
    confirmed : boolean array of shape (n_rows,), or row positions from 0, optional
        Rows whose labels are known to be right. They are never flagged.
    pred_probs : array or table of shape (n_rows, n_classes), optional
        Out-of-sample probabilities from your own model, to use in place of ours. Columns follow
        the sorted labels, or are named by them.
    drop_ids : bool, default=True
        Whether to leave out columns that look like row IDs. In a table sorted by label, such a
        column would make every label look right.
    time_limit, device, n_jobs, random_state, verbose
        As for `RobustClassifier`. The seed is fixed by default, so that a review can be repeated.
    """
    if X is None and pred_probs is None:
        raise ValueError("audit_labels needs X, or pred_probs from your own model.")
    encoder, values = (None, None) if X is None else fit_encoder(X, NAME)
    n_rows = len(pred_probs if values is None else values)
    classes, labels = encode_labels(y, n_rows, NAME)
    is_confirmed, index = _read_confirmed(confirmed, n_rows), _index_of(X, y)

    ids, findings = [], Findings()
    if encoder is not None and values is not None:
        names, ids = [column.name for column in encoder.columns], find_ids(encoder.columns, values)
        kept = [j for j in range(len(names)) if not (drop_ids and j in ids)] or range(len(names))
        if len(kept) < len(names):
            frame = as_frame(X, "X")
            X = as_array(X, "X")[:, kept] if frame is None else frame[:, list(kept)].to_native()
            values = values[:, kept]
        leaks = find_leaks(tuple(encoder.columns[j] for j in kept), values, labels)
        # Hashing is quicker than moving the table, so it runs wherever the table is.
        with choose_device("auto", n_jobs, values, work=0) as nearest:
            conflicts = find_conflicts(nearest, values, labels)
        findings = Findings(
            id_columns=[names[j] for j in ids],
            ids_left_out=len(kept) < len(names) and pred_probs is None,
            leaking_columns=[names[kept[j]] for j in leaks],
            conflicts=conflicts,
        )
        del values

    model = None
    if pred_probs is None:
        model = RobustClassifier(
            time_limit=time_limit,
            oob_score=True,
            device=device,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        ).fit(X, y, groups=groups)
        noise, probabilities = model.model_.noise, model.oob_decision_function_
    else:
        shares = _read_probabilities(pred_probs, classes, n_rows)
        scored = ScoredRows(None, classes, labels, None).thinned(0)
        on_scored = shares if scored.rows is None else shares[scored.rows]
        noise = NoiseModel.fit(on_scored, scored.labels, scored.weights)
        probabilities = noise.true_class_probabilities(shares)
    posterior = noise.posterior(probabilities, labels)
    posterior[is_confirmed] = labels[is_confirmed, None] == np.arange(len(classes))
    return LabelAudit.from_posterior(
        posterior, classes, labels, index, noise.trust, findings, model
    )


def _index_of(X: Any, y: Any) -> pd.Index | None:
    """That of the first pandas or cuDF input."""
    for data in (X, y):
        if hasattr(data, "iloc"):
            return data.index.to_pandas() if hasattr(data.index, "to_pandas") else data.index
    return None


def _read_confirmed(confirmed: Any, n_rows: int) -> np.ndarray:
    is_confirmed = np.zeros(n_rows, bool)
    rows = to_host([] if confirmed is None else confirmed)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return rows
    if rows.size == 0:
        return is_confirmed
    if rows.dtype.kind not in "iu" or rows.ndim != 1 or rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(
            f"confirmed must be {n_rows:,} booleans, or row positions from 0 to {n_rows - 1:,}. "
            "For labels of a pandas index, pass X.index.isin(labels)."
        )
    if len(rows) == n_rows > 2 and rows.max() <= 1:
        raise ValueError("confirmed holds a 0 or 1 for each row; pass it as booleans.")
    is_confirmed[rows] = True
    return is_confirmed


def _read_probabilities(pred_probs: Any, classes: np.ndarray, n_rows: int) -> np.ndarray:
    frame = as_frame(pred_probs, "pred_probs")
    shares = to_host(pred_probs if frame is None else frame.to_numpy()).astype(np.float64)
    if shares.shape != (n_rows, len(classes)):
        raise ValueError(
            f"pred_probs has shape {shares.shape}, but y has {n_rows:,} rows and "
            f"{len(classes):,} classes."
        )
    names, wanted = [] if frame is None else list(map(str, frame.columns)), list(map(str, classes))
    if set(names) == set(wanted):
        shares = shares[:, [names.index(name) for name in wanted]]
    if len(
        bad := np.flatnonzero(~((shares.min(axis=1) >= 0) & (abs(shares.sum(axis=1) - 1) < 0.02)))
    ):
        raise ValueError(
            f"pred_probs must hold probabilities that add up to 1, "
            f"but row {bad[0]} is {shares[bad[0]]}."
        )
    return shares
