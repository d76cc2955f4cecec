"""Reading `pred_probs`, and catching the mistakes that would make a table look clean."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from gpu_ensembles.audit.summary import named
from gpu_ensembles.data.alignment import align
from gpu_ensembles.data.columns import as_frame
from gpu_ensembles.data.values import category_name
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.device.rowwise import by_rows
from gpu_ensembles.noise.known_noise import KnownNoise
from gpu_ensembles.noise.noise_fitting import fit_noise_model
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.training.dataset import Dataset, RowLabels
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.scoring import ScoredRows

# As `predict --probabilities` writes them.
PREFIX = "probability_"
# Each value may be off by this much, as after rounding to two decimals, and so may their sum.
ROUNDING, MAX_SUM_ERROR = 0.005, 0.2
# Unnamed columns for classes that no row has must hold less than this, on average.
MAX_UNUSED = 0.1
# Another order of the columns is the right one if it fits better by so many standard errors, and
# gains this fraction of what the columns that it moves then explain.
ORDER_Z, ORDER_GAIN, MAX_COMPARED_CELLS = 5, 0.5, 2**23
# Honest probabilities expect some mistakes. Those of the training rows make this fraction of that,
# and fall short by so many standard deviations.
IN_SAMPLE_FRACTION, IN_SAMPLE_Z = 0.03, 3


def user_probabilities(
    dataset: Dataset, pred_probs: Any, known: KnownNoise
) -> tuple[NoiseModel, Partitions, bool]:
    """The noise in them, every row's true-class probabilities, and whether they look in-sample."""
    data, rows = dataset.sample, dataset.rows
    read = partial(_read, data.classes, dataset.has_index)
    given = rows.map(read, rows.split(pred_probs, "pred_probs")).persist()
    sample = dataset.on_sample(rows.map(RowLabels.labelled, given))
    step = 1 + sample.size // MAX_COMPARED_CELLS
    check_order(sample[::step], data.classes, data.labels[::step])
    scored = ScoredRows(None, data.classes, data.labels, data.weights).thinned(0)
    about = scored.labels, scored.weights, known, np.bincount(data.labels)
    with one_blas_thread():
        noise = fit_noise_model(scored.of(sample), *about, redundancy=data.redundancy or 1)
    correct = partial(by_rows, noise.true_class_probabilities, n_threads=dataset.n_threads)
    return noise, given.map(correct), look_in_sample(sample, data.labels)


def _read(classes: np.ndarray, has_index: bool, rows: RowLabels, pred_probs: Any) -> np.ndarray:
    """A column for each of `classes`, adding up to 1."""
    pred_probs = align(pred_probs, rows.index if has_index else None, "pred_probs")
    frame = as_frame(pred_probs, "pred_probs")
    columns: Any = slice(None)
    if frame is not None:
        frame, columns = _match_columns(frame, classes)
    try:
        values = to_host(pred_probs if frame is None else frame.to_numpy()).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"pred_probs must hold numbers: {error}") from None
    if values.ndim == 2 and isinstance(columns, slice) and _are_codes(classes, values):
        columns = classes.astype(np.int64)
    if (
        values.ndim != 2
        or values[:0, columns].shape[1] != len(classes)
        or len(values) != len(rows.codes)
    ):
        raise ValueError(
            f"pred_probs has shape {values.shape}, but y has {len(rows.codes):,} rows and "
            f"{len(classes):,} classes. If the model knows more classes, name its columns by them."
        )
    tolerance = np.clip(ROUNDING * values.shape[1], 0.02, MAX_SUM_ERROR)
    is_proper = (values.min(axis=1) >= -ROUNDING) & (abs(values.sum(axis=1) - 1) <= tolerance)
    if len(bad := np.flatnonzero(~is_proper)):
        raise ValueError(
            f"pred_probs must hold probabilities that add up to 1, "
            f"but row {bad[0]} is {values[bad[0]]}."
        )
    # What went to a class that no row has is shared out evenly, and so lowers the confidence.
    values = values.clip(0)
    totals, values = values.sum(axis=1, keepdims=True), values[:, columns]
    return (values + (totals - values.sum(axis=1, keepdims=True)).clip(0) / len(classes)) / totals


def look_in_sample(probabilities: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the model agrees with the labels far more often than it itself expects to."""
    doubt = 1 - probabilities.max(axis=1)
    n_disputed, expected = np.count_nonzero(probabilities.argmax(axis=1) != labels), doubt.sum()
    is_short = expected - n_disputed > IN_SAMPLE_Z * np.sqrt(doubt @ (1 - doubt))
    # A model that has learnt every row by heart has no doubt either.
    return bool(n_disputed <= IN_SAMPLE_FRACTION * expected and (is_short or expected == 0))


def _are_codes(classes: np.ndarray, values: np.ndarray) -> bool:
    """Whether the labels number the columns of a model that knows more classes than y has."""
    n_columns = values.shape[1]
    is_wider = classes.dtype.kind in "iuf" and n_columns > len(classes)
    if not (is_wider and classes[0] >= 0 and classes[-1] < n_columns):
        return False
    return bool(values[:, classes.astype(np.int64)].sum() >= (1 - MAX_UNUSED) * len(values))


def _key(name: Any) -> str:
    """The same for 1, 1.0, "1.0" and True."""
    text = category_name(name).strip()
    number = pd.to_numeric({"true": "1", "false": "0"}.get(text.lower(), text), errors="coerce")
    return text if pd.isna(number) else category_name(number)


def _match_columns(frame: Any, classes: np.ndarray) -> tuple[Any, Any]:
    """The frame's columns of probabilities, and the position of each class among them."""
    names = list(frame.columns)
    if prefixed := [j for j, name in enumerate(names) if str(name).startswith(PREFIX)]:
        frame, names = frame[:, prefixed], [names[j].removeprefix(PREFIX) for j in prefixed]
    # Labels such as "1" and "01" are told apart by their exact text, if the names have it.
    for key in (category_name, _key):
        positions = {key(name): j for j, name in enumerate(names)}
        found = [positions.get(key(label)) for label in classes]
        if None not in found and len(set(found)) == len(found):
            return frame, found
    # The names that pandas and Polars give to the columns of an array say nothing.
    if names in ([*range(len(names))], [f"column_{j}" for j in range(len(names))]):
        return frame, slice(None)
    missing = [label for label, j in zip(classes.tolist(), found, strict=True) if j is None]
    lacking = named(missing or classes.tolist())
    raise ValueError(
        f"pred_probs has the columns {named(names)}, but none for {lacking}. "
        "Name them by the labels, or pass an array whose columns follow the sorted labels."
    )


def check_order(probabilities: np.ndarray, classes: np.ndarray, labels: np.ndarray) -> None:
    """Columns in the wrong order have no skill, and every label would go unchecked."""
    centred = probabilities - probabilities.mean(axis=0)
    fits = pd.DataFrame(centred).groupby(labels).sum().reindex(range(len(classes)), fill_value=0)
    best = linear_sum_assignment(fits, maximize=True)[1]
    rows = np.flatnonzero(best[labels] != labels)
    better = centred[rows, best[labels[rows]]]
    gains = better - centred[rows, labels[rows]]
    # With many classes, some order fits better by chance alone.
    chance = np.sqrt(2 * np.log(len(classes)) * np.count_nonzero(best != np.arange(len(best))))
    if gains.sum() > max(
        (ORDER_Z + chance) * np.linalg.norm(gains) / 2**0.5, ORDER_GAIN * better.sum()
    ):
        order = classes[np.argsort(best)].tolist()
        raise ValueError(
            f"The columns of pred_probs fit y far better in the order {named(order)} than as "
            f"{named(classes.tolist())}. Put them in the order of the sorted labels, or name them."
        )
