"""What the commands do with `--scheduler`: workers read a Parquet table, each some parts of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from distributed import Client

from gpu_ensembles.dask.copy_keys import CopyKeys
from gpu_ensembles.dask.partitions import DaskPartitions
from gpu_ensembles.dask.workers import Workers
from gpu_ensembles.data.encoding import TableEncoder, fit_features
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.data.value_counts import COUNTED_VALUES, ValueCounts
from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.tables.column_types import ColumnTypes, count_part, sample_part
from gpu_ensembles.tables.options import ColumnChoices, counted
from gpu_ensembles.tables.parts import Backend, Table
from gpu_ensembles.tables.table_file import Chunk, TableFile
from gpu_ensembles.tables.training import TrainingTable, interpret
from gpu_ensembles.training.partitions import Partitions

CONNECTION_SECONDS = 10
# Sizes count eight bytes a cell, and fractions are of the memory of a worker or of this process.
# A table over WHOLE_FRACTION stays on the cluster, in parts of PART_FRACTION or MAX_PART_BYTES.
WHOLE_FRACTION, PART_FRACTION, MAX_PART_BYTES = 1 / 4, 1 / 32, 2**28


@contextmanager
def connect(address: str, device: str) -> Iterator[Backend]:
    with Client(address, timeout=CONNECTION_SECONDS) as client, Workers(client, device) as workers:
        yield Cluster(workers)


class Cluster(Backend):
    def __init__(self, workers: Workers) -> None:
        self._workers, self.client = workers, workers.client

    def _split(self, file: TableFile) -> list[TableFile]:
        n_bytes = min(PART_FRACTION * self._workers.memory_bytes, MAX_PART_BYTES)
        return file.split(1 + int(n_bytes / 8 / len(file.names)))

    def read(self, file: TableFile, choices: ColumnChoices, in_memory: bool) -> Table:
        parts = self._split(file)
        n_bytes = 8 * len(file.names) * sum(part.n_stored_rows for part in parts)
        if in_memory or n_bytes <= WHOLE_FRACTION * self._workers.memory_bytes:
            return super().read(file, choices, in_memory)
        return ClusterTable(self.client, file, parts, choices)

    def map(self, function: Callable[[TableFile], Any], file: TableFile) -> list[Any]:
        if not (parts := self._split(file)):
            return super().map(function, file)
        return DaskPartitions(parts, None, self.client).map(function).gather()

    def predict(
        self, function: Callable[[Any, TableFile], Iterator[Any]], model: Any, file: TableFile
    ) -> Iterator[Any]:
        if not (parts := self._split(file)):
            raise ValueError(
                "predict takes --scheduler only with Parquet, which workers can share."
            )
        shared = function, model.set_params(n_jobs=1)
        # A few parts at a time, since results wait on the workers until they are written.
        for span in spans_of(len(parts), 2 * self._workers.n_threads):
            for results in self._workers.map(Cpu(), _predict_part, shared, parts[span]):
                yield from results


def _predict_part(shared: tuple[Any, Any], part: TableFile) -> list[Any]:
    function, model = shared
    return list(function(model, part))


class ClusterTable(Table):
    """A table that no one process holds. Its parts are read again whenever they are needed."""

    def __init__(
        self, client: Client, file: TableFile, parts: list[TableFile], choices: ColumnChoices
    ) -> None:
        self.client, self._n_rows = client, sum(part.n_stored_rows for part in parts)
        files = DaskPartitions(parts, None, client)

        def count_values(name: str) -> tuple[float, int]:
            count = partial(count_part, name=name, fraction=COUNTED_VALUES / self._n_rows)
            counts = ValueCounts.merge(files.map(count).gather())
            return counts.n_distinct, counts.n_filled

        target = file.resolve(choices.target, "--target")
        samples = files.map(partial(sample_part, target=target, n_rows=self._n_rows)).gather()
        self.sample = interpret(file, Chunk.join(samples), choices, count_values)
        self.sample.notes.append(
            f"The table stays on the cluster, in {counted(len(parts), 'part')}."
        )
        self.fraction = len(self.sample.rows) / self._n_rows
        self.parts = files.map(ColumnTypes.of(self.sample).read)

    def join(self, pieces: Partitions) -> Any:
        return pieces

    def groups_with_copies(self) -> Any:
        if self.sample.groups is not None:
            return self.field("groups")
        encoder, table = fit_features(self.sample.X, "fit", 1, TextOptions())
        keys = CopyKeys.from_sample(encoder, table.values[:], self._n_rows)
        return self.join(self.parts.map(partial(_copy_keys, encoder=encoder, keys=keys)))


def _copy_keys(part: TrainingTable, encoder: TableEncoder, keys: CopyKeys) -> np.ndarray:
    rows = part.rows[: len(part.y)]
    return keys.of(encoder.transform(part.X, "fit")[:], rows) if len(rows) else rows
