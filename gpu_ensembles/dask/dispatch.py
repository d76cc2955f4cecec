"""Where Dask's collections are told from other inputs. Dask is imported only once one is given."""

import copy
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.data.columns import device_of
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.training.dataset import Dataset, FitInputs
from gpu_ensembles.training.partitions import Partitions


def is_partitioned(data: Any) -> bool:
    """Whoever holds one of Dask's collections has imported Dask."""
    return "dask" in sys.modules and hasattr(data, "to_delayed")


@contextmanager
def open_dataset(
    inputs: FitInputs,
    client: Any,
    device: str,
    takes_partitions: bool = True,
    encode_all: bool = False,
) -> Iterator[Dataset]:
    """The dataset of the kind that X is. Any workers let go of it when the block ends."""
    if is_partitioned(inputs.X) and not takes_partitions:
        raise TypeError(
            f"{inputs.name} needs its table in memory: pass X.compute(), with client= to share the "
            "work. SubsampledForestClassifier and RobustClassifier take a Dask table."
        )
    if client is None and not is_partitioned(inputs.X):
        with device_of(inputs.X):
            yield Dataset(inputs, None, encode_all)
        return
    from gpu_ensembles.dask.dataset import PartitionedDataset
    from gpu_ensembles.dask.workers import Workers

    with Workers(client, device) as workers, device_of(inputs.X):
        if is_partitioned(inputs.X):
            yield PartitionedDataset(inputs, workers)
        else:
            yield Dataset(inputs, workers, encode_all)


def partitions_of(data: Any) -> Partitions:
    if not is_partitioned(data):
        return Partitions([data])
    from gpu_ensembles.dask.partitions import DaskPartitions

    return DaskPartitions.of(data)


def join_partitions(partitions: Partitions) -> Any:
    """The pieces in a form that `open_dataset` takes as an input."""
    return partitions if is_partitioned(partitions) else partitions.items[0]


def map_partitions(function: Callable[[Any], Any], data: Any) -> Any:
    return join_partitions(partitions_of(data).map(function))


def without_collections(state: dict[str, Any]) -> dict[str, Any]:
    """What can be saved of an estimator. Results for a Dask table's rows stay on its cluster."""
    return {name: value for name, value in state.items() if not is_partitioned(value)}


def for_partitions(model: Any, partitions: Partitions) -> Any:
    """The model to predict them with. Dask has its own threads, and needs no training results."""
    if not is_partitioned(partitions):
        return model
    model = copy.copy(model).set_params(n_jobs=1)
    vars(model).pop("oob_decision_function_", None)
    return model


def partitionwise(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Let a method that has a result for each row answer a Dask table with a lazy Dask array."""

    @functools.wraps(method)
    def answer(model: Any, X: Any) -> Any:
        if not is_partitioned(X):
            return method(model, X)
        check_is_fitted(model)
        name, classes, partitions = method.__name__, model.classes_, partitions_of(X)
        like = classes[:0] if name == "predict" else np.empty((0, len(classes)))
        lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(partitions.items)
        predict = functools.partial(_predict, for_partitions(model, partitions), name, like)
        return partitions.map(predict).to_array(lengths, like)

    return answer


def _predict(model: Any, method: str, like: np.ndarray, X: Any) -> np.ndarray:
    return to_host(getattr(model, method)(X)) if len(X) else like
