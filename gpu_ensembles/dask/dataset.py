"""A training table that stays on the workers, and the sample of it that comes to the client.

Every choice (bin edges, the rate, the pool's weights) is made on that sample by the code that
serves a table in memory. Only growing and the last votes go to all the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, TypeAlias

import dask
import numpy as np
import pandas as pd
from distributed import wait

from gpu_ensembles.dask.partition import Partition
from gpu_ensembles.dask.partitions import array_of, parts_of
from gpu_ensembles.dask.poisson_bootstrap import PoissonSampler, TableWeights
from gpu_ensembles.dask.schema import ObservedColumns, Schema, describe_partition
from gpu_ensembles.dask.workers import Workers, on_own_device
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.columns import read_column
from gpu_ensembles.data.edge_rows import SeenValues, are_kept, chance_for_unseen
from gpu_ensembles.data.labelled_rows import LabelledRows
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.data.targets import refuse_measurement
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.value_counts import COUNTED_VALUES, ValueCounts
from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.training.scoring import RARE_ROWS, SCORED_ROWS

Vote: TypeAlias = Callable[[np.ndarray, Device], np.ndarray]

SAMPLED_ROWS, MIN_SAMPLED, SAMPLED_CELLS = SCORED_ROWS, 20_000, 2**25
# The trees take about this much for each draw, and may fill this part of a worker's memory.
MODEL_DRAW_BYTES, MODEL_FRACTION = 6, 1 / 4
# The partitions' distinct values are merged on the workers, so many at a time.
MERGED_PARTS = 8


def _uniforms(numbers: np.ndarray) -> np.ndarray:
    return random_keys(0, "sampled", numbers) / 2.0**64


def _sample_of(partition: Partition, chances: np.ndarray) -> Partition:
    return partition.take(np.flatnonzero(_uniforms(partition.numbers) < chances[partition.labels]))


def _columns_of(partition: Partition, columns: Sequence[int]) -> Partition:
    return replace(partition, values=partition.values[:, columns])


def _values_in(partition: Partition, column: int, fraction: float) -> ValueCounts:
    cells = read_column(partition.values[:, column].astype(np.float64), "X")
    return ValueCounts.of(cells).sampled(fraction)


def _with_unlabelled(results: np.ndarray, y: Any) -> np.ndarray:
    return LabelledRows.read(y, None).restore(results, np.nan)


def _unseen_rows_in(partition: Partition, seen_values: SeenValues) -> np.ndarray:
    return seen_values.unseen_rows(Cpu(), partition.values)


def _some_of(partition: Partition, rows: np.ndarray, chance: float) -> np.ndarray:
    return partition.values[rows[are_kept(partition.numbers[rows], chance)]]


def _binned(partition: Partition, binner: Binner) -> Partition:
    bins = binner.transform(Cpu(), partition.values)
    return replace(partition, values=bins, sample_weights=None, index=None)


def _unseen_votes(
    partition: Partition,
    request: str,
    vote: Vote,
    numbers: np.ndarray,
    groups: np.ndarray | None,
    held_out: np.ndarray,
) -> np.ndarray:
    vote_counts = on_own_device(request, partial(vote, partition.values))
    if partition.groups is not None and groups is not None:
        vote_counts[np.isin(partition.groups, groups)] = 0
    places = numbers - partition.numbers[0]
    is_here = (places >= 0) & (places < len(vote_counts))
    vote_counts[places[is_here]] = held_out[is_here]
    return vote_counts


class PartitionedDataset:
    """`futures` holds a Shard for each partition that has labelled rows.

    For every partition, `sizes` counts those rows and `lengths` all its rows.
    Each future can be computed again from the user's table, so a worker's death loses only time.
    """

    def __init__(
        self,
        workers: Workers,
        name: str,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        class_weight: Any = None,
    ) -> None:
        self.workers, self.client, self.table = workers, workers.client, X
        tables = parts_of(X)
        columns = [parts_of(y, X, "y")] + [
            [None] * len(tables) if column is None else parts_of(column, X, what)
            for what, column in (("sample_weight", sample_weight), ("groups", groups))
        ]
        parts = list(zip(tables, *columns, strict=True))
        self.parts = [part[:2] for part in parts]
        look = dask.delayed(describe_partition, pure=False, nout=2)
        observed, described = zip(
            *(look(k, name, *part) for k, part in enumerate(parts)), strict=True
        )
        while len(observed) > 1:
            merge, spans = (
                dask.delayed(ObservedColumns.merge),
                spans_of(len(observed), MERGED_PARTS),
            )
            observed = tuple(merge(observed[span]) for span in spans)
        whole, *described = self.client.compute([*observed, *described], sync=True)
        found = [schema for schema in described if schema is not None]
        self.schema = Schema.agree(whole, found, name, class_weight, sample_weight is not None)
        self._are_classes = any(schema.are_classes for schema in found)
        self.lengths = [0 if schema is None else schema.n_rows for schema in described]
        self.encoder = self.schema.encoder
        self.sizes = [0 if schema is None else int(schema.counts.sum()) for schema in described]
        self.n_rows, self.n_unlabelled = sum(self.sizes), sum(self.lengths) - sum(self.sizes)
        encode, schema = dask.delayed(Partition.encode, pure=False), self.once(self.schema)
        starts = offsets_of(np.array(self.sizes)).tolist()
        encoded = self.client.compute(
            [
                encode(schema, name, range(start, start + size), *part)
                for start, size, part in zip(starts, self.sizes, parts, strict=False)
                if size
            ]
        )
        fingerprints = self.client.gather(self.map(Partition.fingerprint, over=encoded))
        self.futures = self.client.map(Partition.checked, encoded, fingerprints, pure=False)
        self.bins: list[Any] = []

    def once(self, value: Any) -> Any:
        """A future of a value that many tasks need. The scheduler keeps it, so none is lost."""
        return self.client.submit(lambda: value, pure=False)

    def map(self, function: Callable[..., Any], *shared: Any, over: Any = None) -> list[Any]:
        """A future of `function(shard, *shared)` for each shard, or each future in `over`."""
        arguments = [self.once(value) for value in shared]
        return [
            self.client.submit(function, partition, *arguments, pure=False)
            for partition in over or self.futures
        ]

    def change(self, function: Callable[..., Partition], *shared: Any) -> None:
        """Replace each shard, and the sample, by a function of it."""
        self.sample = function(self.sample, *shared)
        self.futures = self.map(function, *shared)

    def regroup(self, function: Callable[..., Partition], *shared: Any) -> None:
        """As `change`, for a function whose result on a row depends on the other rows."""
        self.futures = self.map(function, *shared)
        del self.sample

    def keep_columns(self, columns: Sequence[int]) -> None:
        self.encoder = self.encoder.only(columns)
        self.change(_columns_of, columns)

    @cached_property
    def chance(self) -> float:
        """That of a row to be in the sample, unless its class is rare."""
        affordable = max(MIN_SAMPLED, SAMPLED_CELLS // len(self.encoder.columns))
        return min(1, min(SAMPLED_ROWS, affordable) / self.n_rows)

    @cached_property
    def _chances(self) -> np.ndarray:
        sizes, share = self.schema.class_sizes, self.chance * self.n_rows / SCORED_ROWS
        return np.clip(share * RARE_ROWS / len(sizes) / sizes, self.chance, 1)

    @cached_property
    def sample(self) -> Partition:
        return Partition.concatenate(self.client.gather(self.map(_sample_of, self._chances)))

    def even_sample(self) -> Partition:
        """The part of the sample in whose choice no label had a say."""
        return self.sample.take(np.flatnonzero(_uniforms(self.sample.numbers) < self.chance))

    def count_values(self, name: str) -> tuple[float, int]:
        """About how many distinct values and filled cells a column has, unlabelled rows too."""
        column, fraction = self.encoder.names.index(name), COUNTED_VALUES / self.n_rows
        counts = ValueCounts.merge(self.client.gather(self.map(_values_in, column, fraction)))
        scale = sum(self.lengths) / self.n_rows
        return scale * counts.n_distinct, int(scale * counts.n_filled)

    def refuse_measurement(self) -> None:
        y = replace(LabelledRows.read(self.schema.examples, None), are_classes=self._are_classes)
        refuse_measurement(y, self.schema.classes, self.sample.labels, self.sample.values)

    def restore_rows(self, results: Any) -> Any:
        """A Dask array of results for the labelled rows, with NaN added for the others."""
        if not self.n_unlabelled:
            return results
        restore, labels = dask.delayed(_with_unlabelled, pure=False), (y for _, y in self.parts)
        blocks = list(map(restore, parts_of(results), labels))
        empty = np.empty((0, *results.shape[1:]), results.dtype)
        return self.settle(array_of(blocks, self.lengths, empty))

    def training_set(self) -> TrainingSet:
        """The sample, weighted to stand for the whole table."""
        sample, chances = self.sample, self._chances
        standing = (
            None if chances.min() == chances.max() else chances.min() / chances[sample.labels]
        )

        def weighed(weights: np.ndarray | None) -> np.ndarray | None:
            if weights is None:
                return standing
            weights = weights * (1 if standing is None else standing)
            if not weights.any():
                raise ValueError("Nearly all rows have weight zero; filter them out first.")
            return weights / weights.max()

        groups = None if sample.groups is None else pd.factorize(sample.groups)[0].astype(np.int32)
        if groups is not None and groups.max() == 0:
            raise ValueError(
                "groups holds a single group, so no row could be left out of a sample."
            )
        return TrainingSet(
            *(sample.values, self.encoder.n_categories, self.schema.classes, sample.labels),
            *(weighed(sample.weights), groups, weighed(sample.sample_weights)),
            redundancy=1.0,
        )

    def bin(self, cpu: Cpu) -> Binner:
        """Agree on the bins, and have the workers make theirs."""
        sample = self.even_sample().values
        client, rows = self.client, self.map(_unseen_rows_in, SeenValues.of(cpu, sample))
        n_cells = sum(client.gather(client.map(len, rows, pure=False))) * sample.shape[1]
        unseen_rows = client.gather(
            client.map(_some_of, self.futures, rows, chance=chance_for_unseen(n_cells), pure=False)
        )
        binner = Binner.fit(cpu, np.concatenate([sample, *unseen_rows]), self.encoder.n_categories)
        self.bins = self.map(_binned, binner)
        return binner

    def bagger(self, *parts: Any) -> Any:
        from gpu_ensembles.dask.gathering import GatheringBagger

        return GatheringBagger(*parts, shards=self)

    def sampler(self, device: Device, replace: bool) -> PoissonSampler:
        """For the sample's rows."""
        table_weights = TableWeights(self.schema.n_present, self.schema.mean_weight, replace)
        return PoissonSampler(device, self.sample, table_weights)

    def device_name(self) -> str:
        """Where a worker grows its trees."""
        ask = on_own_device, self.workers.request, attrgetter("name")
        return self.client.submit(*ask, pure=False).result()

    def highest_rate(self, n_trees: int) -> float:
        """Above it, the model would crowd a worker."""
        n_draws = self.workers.memory_bytes * MODEL_FRACTION / MODEL_DRAW_BYTES / n_trees
        return float(f"{n_draws / self.n_rows:.1g}")

    def in_place(self, results: list[Any], empty: Any) -> list[Any]:
        """One for each partition of the user's table, from one for each shard."""
        remaining = iter(results)
        return [next(remaining) if size else self.once(empty) for size in self.sizes]

    def count_votes(self, futures: list[Any]) -> Any:
        """A Dask array of rows by classes, from a tally for each shard."""
        empty = np.zeros((0, len(self.schema.classes)), np.uint32)
        return array_of(self.in_place(futures, empty), self.sizes, empty)

    def tally_of_trained(self, vote: Vote, trained_on: Partition, held_out: np.ndarray) -> Any:
        """The votes of a model that was trained on these rows, whose own votes are `held_out`."""
        seen = trained_on.numbers, trained_on.groups
        return self.count_votes(
            self.map(_unseen_votes, self.workers.request, vote, *seen, held_out)
        )

    def settle(self, collection: Any) -> Any:
        """Compute it now, and leave it on the workers."""
        collection = self.client.persist(collection)
        with self.client.as_current():
            futures = wait(collection).done
        for future in futures:
            if future.status != "finished":
                future.result()
        return collection
