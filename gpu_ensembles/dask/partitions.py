"""Taking Dask arrays and data frames apart, and predicting on them."""

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpu_ensembles.data.labelled_rows import rows_to_score
from gpu_ensembles.device.arrays import to_host


def is_partitioned(data: Any) -> bool:
    """Never imports Dask: whoever holds one of its collections has done so."""
    return "dask" in sys.modules and hasattr(data, "to_delayed")


def workers_of(client: Any, X: Any, device: str) -> AbstractContextManager[Any]:
    """The `Workers` for a fit, or None if it stays in this process."""
    if client is None and not is_partitioned(X):
        return nullcontext()
    from gpu_ensembles.dask.workers import Workers

    return Workers(client, device)


def parts_of(data: Any, like: Any = None, what: str = "X") -> list[Any]:
    """Its runs of whole rows, as delayed values; as many as the table `like` has."""
    if not is_partitioned(data):
        raise TypeError(
            f"X is partitioned by Dask, so {what} must be too, in the same way: take both from "
            "one Dask DataFrame, or use dask.array.from_array."
        )
    if hasattr(data, "chunks"):
        sizes = like.chunks[0] if hasattr(like, "chunks") else None
        is_known = sizes is not None and sum(sizes) == data.shape[0]
        data = data.rechunk((sizes if is_known else None, *[-1] * (data.ndim - 1)))
    # Unoptimised, columns of one frame come from the same tasks, and so in the same order.
    parts = data.to_delayed(optimize_graph=False)
    parts = parts if isinstance(parts, list) else list(parts.ravel())
    if like is not None and len(parts) != len(parts_of(like)):
        raise ValueError(
            f"{what} has {len(parts):,} partitions, but X has {len(parts_of(like)):,}."
        )
    return parts


def partitionwise(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Let a method that has a result for each row answer a Dask table with a lazy Dask array."""

    @functools.wraps(method)
    def answer(model: Any, X: Any) -> Any:
        return _answer_lazily(model, method.__name__, X) if is_partitioned(X) else method(model, X)

    return answer


def _answer_lazily(model: Any, method: str, X: Any) -> Any:
    import dask
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    like = model.classes_[:0] if method == "predict" else np.empty((0, len(model.classes_)))
    # Dask has its own threads, and the training rows' votes are not needed.
    model = copy.copy(model).set_params(n_jobs=1)
    vars(model).pop("oob_decision_function_", None)
    parts, once = parts_of(X), dask.delayed(model, pure=False, traverse=False)
    sizes = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(parts)
    answer = dask.delayed(_answer_part, pure=False)
    return array_of([answer(once, method, part, like) for part in parts], sizes, like)


def array_of(parts: Sequence[Any], sizes: Sequence[float], like: np.ndarray) -> Any:
    """A Dask array with a block for each future or delayed value, even an empty one."""
    import dask.array as da

    # Concatenating would drop the blocks that it knows to be empty.
    blocks = [da.from_delayed(part, (np.nan, *like.shape[1:]), meta=like) for part in parts]
    chunks = tuple(sizes), *((size,) for size in like.shape[1:])
    return da.concatenate(blocks).map_blocks(np.asarray, chunks=chunks, meta=like)


def _answer_part(model: Any, method: str, part: Any, like: np.ndarray) -> np.ndarray:
    return to_host(getattr(model, method)(part)) if len(part) else like


def accuracy_of(predicted: Any, y: Any, sample_weight: Any, X: Any, classes: np.ndarray) -> float:
    import dask

    columns = [parts_of(X), parts_of(predicted), parts_of(y, X, "y")]
    if sample_weight is not None:
        columns.append(parts_of(sample_weight, X, "sample_weight"))
    count = dask.delayed(functools.partial(_count_hits, classes), pure=False)
    counts = dask.compute(*map(count, *columns))
    hits, total = np.sum(counts, axis=0)
    return float(hits / total)


def _count_hits(
    classes: np.ndarray, X: Any, predicted: np.ndarray, y: Any, weights: Any = None
) -> tuple[float, float]:
    from sklearn.metrics import accuracy_score

    y, predicted, weights = rows_to_score(X, predicted, y, weights, classes)
    if not len(predicted):
        return 0, 0
    weights = np.ones(len(y)) if weights is None else to_host(weights)
    hits = accuracy_score(to_host(y), predicted, normalize=False, sample_weight=weights)
    return hits, weights.sum()
