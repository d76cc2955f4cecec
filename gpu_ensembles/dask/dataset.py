"""A training table that stays on the workers, and the sample of it that comes to the client."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from operator import attrgetter, getitem
from typing import Any, cast

import dask
import numpy as np
import pandas as pd

from gpu_ensembles.dask.copy_keys import CopyKeys
from gpu_ensembles.dask.gathering import GatheringBagger
from gpu_ensembles.dask.partition import Partition
from gpu_ensembles.dask.partitions import DaskPartitions, parts_of
from gpu_ensembles.dask.poisson_bootstrap import PoissonSampler, TableWeights
from gpu_ensembles.dask.schema import ObservedColumns, Schema, describe_partition
from gpu_ensembles.dask.text import with_text_encoder
from gpu_ensembles.dask.workers import Workers, on_own_device
from gpu_ensembles.data.alignment import index_of, select_rows
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.columns import read_column
from gpu_ensembles.data.copies.search import copy_groups
from gpu_ensembles.data.edge_rows import SeenValues, are_kept, chance_for_unseen
from gpu_ensembles.data.labelled_rows import LabelledRows
from gpu_ensembles.data.labels import require_labels
from gpu_ensembles.data.leaks import find_leaks
from gpu_ensembles.data.roles import CountValues
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.data.targets import refuse_measurement
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.value_counts import COUNTED_VALUES, ValueCounts
from gpu_ensembles.device.arrays import Array, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.models.ensemble import Model
from gpu_ensembles.training.bagging import Bagger, Bagging
from gpu_ensembles.training.dataset import Dataset, FitInputs, Result, RowLabels
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.progress import Progress
from gpu_ensembles.training.scoring import RARE_ROWS, SCORED_ROWS, FoldModels, held_out_votes

SAMPLED_ROWS, MIN_SAMPLED, SAMPLED_CELLS = SCORED_ROWS, 20_000, 2**25
# The trees take about this much for each draw, and may fill this part of a worker's memory.
MODEL_DRAW_BYTES, MODEL_FRACTION = 6, 1 / 4
# A sample that one worker trains on may fill this part of its memory.
GATHERED_FRACTION = 1 / 3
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


def _with_groups(partition: Partition, keys: CopyKeys) -> Partition:
    return replace(partition, groups=keys.of(partition.values, partition.numbers))


def _row_labels(X: Any, y: Any, labels: np.ndarray, first: int) -> RowLabels:
    codes = LabelledRows.read(y, len(X)).restore(labels, -1) if len(X) else labels
    index = index_of(X, y)
    return RowLabels(codes, pd.RangeIndex(first, first + len(X)) if index is None else index, first)


def _unseen_rows_in(partition: Partition, seen_values: SeenValues) -> np.ndarray:
    return seen_values.unseen_rows(Cpu(), partition.values)


def _some_of(partition: Partition, rows: np.ndarray, chance: float) -> np.ndarray:
    return partition.values[rows[are_kept(partition.numbers[rows], chance)]]


def _binned(partition: Partition, binner: Binner) -> Partition:
    bins = binner.transform(Cpu(), partition.values)
    return replace(partition, values=bins, sample_weights=None)


def _held_out_votes(
    partition: Partition,
    request: str,
    model: Model,
    trained_on: Partition,
    own: np.ndarray,
    by_fold: FoldModels | None,
) -> np.ndarray:
    places = trained_on.numbers - partition.numbers[0]
    is_here = (places >= 0) & (places < len(partition.labels))

    def votes(model: Model, rows: np.ndarray | None) -> np.ndarray:
        about = partition.values, rows, places[is_here], own[is_here]
        return on_own_device(request, lambda device: held_out_votes(device, model, *about))

    vote_counts = votes(model, None)
    if partition.groups is not None and trained_on.groups is not None:
        groups, firsts = np.unique(trained_on.groups, return_index=True)
        found = pd.Index(groups).get_indexer(partition.groups)
        found[places[is_here]] = -1
        related = np.flatnonzero(found >= 0)
        vote_counts[related] = 0
        if by_fold is not None and len(related):
            folds = by_fold.folds[firsts[found[related]]]
            for fold, unseen_by in enumerate(by_fold.models):
                vote_counts[related[folds == fold]] = votes(unseen_by, related[folds == fold])
    return vote_counts


def _training_set(
    drawn: Partition, chances: np.ndarray, n_categories: tuple[int, ...], classes: np.ndarray
) -> TrainingSet:
    """The weights make rows that were drawn with these chances stand for the whole table."""
    standing = None if chances.min() == chances.max() else chances.min() / chances[drawn.labels]

    def weighed(weights: np.ndarray | None) -> np.ndarray | None:
        if weights is None:
            return standing
        weights = weights * (1 if standing is None else standing)
        if not weights.any():
            raise ValueError("Nearly all rows have weight zero; filter them out first.")
        return weights / weights.max()

    groups = None if drawn.groups is None else pd.factorize(drawn.groups)[0].astype(np.int32)
    if groups is not None and groups.max() == 0:
        raise ValueError("groups holds a single group, so no row could be left out of a sample.")
    return TrainingSet(
        *(drawn.values, n_categories, classes, drawn.labels),
        *(weighed(drawn.weights), groups, weighed(drawn.sample_weights)),
    )


def _fit_gathered(parts: list[Partition], request: str, fit: Callable[..., Any], about: Any) -> Any:
    data = _training_set(Partition.concatenate(parts), *about)
    return on_own_device(request, lambda device: fit(device, Progress(), data))


class PartitionedDataset(Dataset):
    """Only growing and the last votes go to all the rows. The client holds a random sample.

    `futures` has a `Partition` for each partition that has labelled rows, and `sizes` counts those
    rows. Each can be computed again from the user's table, so a worker's death loses only time.
    """

    always_samples_by_weight = True
    n_threads = 1  # Dask has its own threads

    def __init__(self, inputs: FitInputs, workers: Workers) -> None:
        name, X, text = inputs.name, inputs.X, inputs.text
        if text.model is not None:
            raise TypeError(
                f"{name} takes a text_model only with a table in memory: pass X.compute(), with "
                "client=, or add a column of embeddings to X."
            )
        self.workers, self.client = workers, workers.client
        self.X, self.executor = X, None
        self.has_index = hasattr(X, "index") or hasattr(inputs.y, "index")
        tables = DaskPartitions(parts_of(X), X, self.client)
        others = (inputs.y, "y"), (inputs.sample_weight, "sample_weight"), (inputs.groups, "groups")
        require_labels(inputs.y, name)
        y, *columns = starmap(tables.split, others)
        parts = list(zip(tables, y, *columns, strict=True))
        look = dask.delayed(describe_partition, pure=False, nout=2)
        observed, described = zip(
            *(look(k, name, text, *part) for k, part in enumerate(parts)), strict=True
        )
        while len(observed) > 1:
            merge, spans = (
                dask.delayed(ObservedColumns.merge),
                spans_of(len(observed), MERGED_PARTS),
            )
            observed = tuple(merge(observed[span]) for span in spans)
        whole, *described = self.client.compute([*observed, *described], sync=True)
        found = [schema for schema in described if schema is not None]
        self.schema = Schema.agree(
            whole, found, name, inputs.class_weight, inputs.sample_weight is not None, text.is_auto
        )
        self._are_classes = any(schema.are_classes for schema in found)
        self.lengths = [0 if schema is None else schema.n_rows for schema in described]
        self.encoder = with_text_encoder(self.schema.encoder, tables, self.lengths)
        self.schema = replace(self.schema, encoder=self.encoder)
        self.sizes = [0 if schema is None else int(schema.counts.sum()) for schema in described]
        self.n_rows = sum(self.sizes)
        encode, schema = dask.delayed(Partition.encode, pure=False), workers.once(self.schema)
        starts = offsets_of(np.array(self.sizes)).tolist()
        encoded = [
            encode(schema, name, range(start, start + size), *part)
            for start, size, part in zip(starts, self.sizes, parts, strict=False)
            if size
        ]
        self._tables, self._has_groups = tables, inputs.groups is not None
        labels = self._in_place([each.labels for each in encoded], np.empty(0, np.int32))
        rows = tables.map(_row_labels, y, labels, offsets_of(np.array(self.lengths))[:-1].tolist())
        # In one pass, since another might give the rows in another order.
        kept = self.client.compute([*encoded, *rows])
        encoded, self.rows = kept[: len(encoded)], replace(rows, items=kept[len(encoded) :])
        fingerprints = self.client.gather(self.client.map(Partition.fingerprint, encoded))
        self.futures = self.client.map(Partition.checked, encoded, fingerprints, pure=False)
        self.bins: list[Any] = []

        affordable = max(MIN_SAMPLED, SAMPLED_CELLS // self.encoder.n_outputs)
        # A row's chance to be in the sample, which is higher in a rare class.
        self._chance = min(1, min(SAMPLED_ROWS, affordable) / self.n_rows)
        sizes, fraction = self.schema.class_sizes, self._chance * self.n_rows / SCORED_ROWS
        self._chances = np.clip(fraction * RARE_ROWS / len(sizes) / sizes, self._chance, 1)
        self._draw_sample()

    def _map(self, function: Callable[..., Any], *shared: Any) -> list[Any]:
        """A future of `function(partition, *shared)` for each of `futures`."""
        arguments = [self.workers.once(value) for value in shared]
        return [self.client.submit(function, each, *arguments, pure=False) for each in self.futures]

    def _in_place(self, results: list[Any], empty: np.ndarray) -> Partitions:
        """A result for each partition of the user's table, from one for each of `futures`."""
        remaining = iter(results)
        items = [next(remaining) if size else self.workers.once(empty) for size in self.sizes]
        return replace(self._tables, items=items)

    def _votes(self, results: list[Any]) -> Partitions:
        return self._in_place(results, np.zeros((0, len(self.schema.classes)), np.uint32))

    def _draw_sample(self) -> None:
        self._drawn = Partition.concatenate(
            self.client.gather(self._map(_sample_of, self._chances))
        )
        about = self._chances, self.encoder.n_categories, self.schema.classes
        self.sample = replace(_training_set(self._drawn, *about), n_derived=self.encoder.n_derived)

    def _even_sample(self) -> Partition:
        """The rows of the sample in whose choice no label had a say."""
        return self._drawn.take(np.flatnonzero(_uniforms(self._drawn.numbers) < self._chance))

    def _count_values(self, name: str) -> tuple[float, int]:
        """About how many distinct values and filled cells a column has, unlabelled rows too."""
        column, fraction = self.encoder.names.index(name), COUNTED_VALUES / self.n_rows
        counts = ValueCounts.merge(self.client.gather(self._map(_values_in, column, fraction)))
        scale = sum(self.lengths) / self.n_rows
        return scale * counts.n_distinct, int(scale * counts.n_filled)

    def refuse_measurement(self) -> None:
        y = replace(LabelledRows.read(self.schema.examples, None), are_classes=self._are_classes)
        refuse_measurement(y, self.schema.classes, self.sample.labels, self.sample.values)

    def rows_for_ids(self) -> tuple[Array, np.ndarray, CountValues | None]:
        even = self._even_sample()
        return even.values, even.labels, self._count_values

    def keep_columns(self, columns: list[int]) -> None:
        self.futures = self._map(_columns_of, self.encoder.outputs_of(columns))
        self.encoder = self.encoder.only(columns)
        self._draw_sample()

    def group_copies(self) -> None:
        if not self._has_groups:
            keys = CopyKeys.from_sample(self.encoder, self._even_sample().values, self.n_rows)
            self.futures, self._has_groups = self._map(_with_groups, keys), True
            self._draw_sample()

    def list_repeats(self) -> dict[str, pd.Series]:
        """Listing the sets would need an exchange of rows between all partitions."""
        return {}

    def find_leaks(self) -> list[int]:
        even = self._even_sample()
        about = *self.encoder.without_derived(even.values), even.labels
        leaks = find_leaks(*about, partial(copy_groups, *about, even.groups), self._chance)
        return self.encoder.sources_of(leaks)

    def select_rows(self, chosen: Any, what: str) -> np.ndarray:
        if hasattr(chosen, "to_delayed"):
            chosen = np.concatenate(self._tables.split(chosen, what).map(np.asarray).gather())
        if not isinstance(chosen, pd.Index) and to_host(chosen).dtype.kind not in "UM":
            return np.flatnonzero(select_rows(chosen, None, sum(self.lengths), what))
        found = pd.concat(
            self.rows.map(partial(RowLabels.positions_of, names=pd.Index(chosen))).gather()
        )
        return found.to_numpy()[select_rows(pd.Index(chosen), found.index, len(found), what)]

    def device_request(self, request: str) -> str:
        """The client of workers that have GPUs need not have one."""
        return "cpu" if request == "cpu" else "auto"

    def device_name(self, device: Device) -> str:
        ask = on_own_device, self.workers.request, attrgetter("name")
        return self.client.submit(*ask, pure=False).result()

    def max_rate(self, n_trees: int) -> float:
        n_draws = self.workers.memory_bytes * MODEL_FRACTION / MODEL_DRAW_BYTES / n_trees
        return float(f"{n_draws / self.n_rows:.1g}")

    def fit_binner(self, cpu: Cpu, values: Array) -> Binner:
        """The workers then bin their partitions."""
        sample = self._even_sample().values
        client, rows = self.client, self._map(_unseen_rows_in, SeenValues.of(cpu, sample))
        n_cells = sum(client.gather(client.map(len, rows, pure=False))) * sample.shape[1]
        unseen_rows = client.gather(
            client.map(_some_of, self.futures, rows, chance=chance_for_unseen(n_cells), pure=False)
        )
        binner = Binner.fit(cpu, np.concatenate([sample, *unseen_rows]), self.encoder.n_categories)
        self.bins = self._map(_binned, binner)
        return binner

    def sampler(self, device: Device, replace: bool) -> PoissonSampler:
        table_weights = TableWeights(self.schema.n_present, self.schema.mean_weight, replace)
        return PoissonSampler(device, self._drawn, table_weights)

    def spread(self, bagger: Bagger) -> Bagger:
        return GatheringBagger(
            **vars(bagger),
            workers=self.workers,
            bins=self.bins,
            class_sizes=self.schema.class_sizes,
        )

    def on_most_rows(
        self, fit: Callable[..., Result], device: Device, progress: Progress, row_bytes: int
    ) -> Result:
        """One worker gathers a random sample, and holds its values twice: in parts and whole."""
        values = self.sample.values
        row_bytes += 2 * values.shape[1] * values.itemsize
        n_rows = self.workers.memory_bytes * GATHERED_FRACTION / row_bytes
        # Memory limits differ a little between runs, and should not change the sample.
        chances = self._chances.clip(min(1, float(f"{n_rows / self.n_rows:.1g}")))
        about = self.workers.once((chances, self.encoder.n_categories, self.schema.classes))
        arguments = self._map(_sample_of, chances), self.workers.request, self.workers.once(fit)
        return self.client.submit(_fit_gathered, *arguments, about, pure=False).result()

    def out_of_bag_votes(self, bagging: Bagging) -> Partitions:
        bagger = cast(GatheringBagger, bagging.bagger)
        return self._votes(bagger.votes_by_partition(bagging.batches, bagging.rate))

    def held_out_votes(
        self,
        device: Device,
        model: Model,
        trained_on: np.ndarray,
        own_votes: np.ndarray,
        by_fold: FoldModels | None = None,
    ) -> Partitions:
        rows = replace(self._drawn, values=self._drawn.values[:, :0]).take(trained_on)
        shared = self.workers.request, model, rows, own_votes, by_fold
        return self._votes(self._map(_held_out_votes, *shared))

    def on_sample(self, results: Partitions) -> np.ndarray:
        numbers, starts = self._drawn.numbers, offsets_of(np.array(self.sizes))
        runs = np.split(numbers, np.searchsorted(numbers, starts[1:-1]))
        places = [run - start for run, start in zip(runs, starts, strict=False)]
        return np.concatenate(results.map(getitem, places).gather())
