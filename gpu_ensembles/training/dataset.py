"""A user's table with its labels, encoded for training: the interface, and its form in memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gpu_ensembles.data.alignment import index_of, select_rows
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.copies.search import Repeats, with_copies_grouped
from gpu_ensembles.data.edge_rows import edge_rows
from gpu_ensembles.data.encoding import TableEncoder, fit_features
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.data.labelled_rows import labelled_inputs, restore_rows
from gpu_ensembles.data.labels import encode_labels
from gpu_ensembles.data.leaks import find_leaks
from gpu_ensembles.data.roles import CountValues
from gpu_ensembles.data.targets import refuse_measurement
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import encode_groups, row_weights
from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.choice import Device, nearest_device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.models.ensemble import Model
from gpu_ensembles.training.bagging import Bagger, Bagging
from gpu_ensembles.training.executor import Executor
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.progress import Progress
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.scoring import FoldModels, held_out_votes

Result = TypeVar("Result")


@dataclass(frozen=True)
class FitInputs:
    """The arguments of `fit`, and the `name` by which errors call the estimator."""

    name: str
    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    class_weight: Any = None
    n_threads: int = 1
    text: TextOptions = field(default_factory=TextOptions)


@dataclass(frozen=True)
class RowLabels:
    """All the rows of one partition. `codes` is -1 for a row without a label.

    `first` is the position of its first row in the whole table.
    """

    codes: np.ndarray
    index: pd.Index
    first: int

    @property
    def positions(self) -> np.ndarray:
        """Each row's position in the whole table."""
        return np.arange(self.first, self.first + len(self.codes))

    def restore(self, results: np.ndarray) -> np.ndarray:
        """A result for every row, from one for each labelled row; NaN for the others."""
        return restore_rows(results, self.codes >= 0, len(self.codes), np.nan)

    def positions_of(self, names: pd.Index) -> pd.Series:
        """The positions in the whole table of the rows whose index labels are among `names`."""
        places = np.flatnonzero(self.index.isin(names))
        return pd.Series(self.first + places, self.index[places])

    def labelled(self, results: np.ndarray) -> np.ndarray:
        return results if self.codes.min(initial=0) >= 0 else results[self.codes >= 0]


@dataclass(frozen=True)
class ReviewedRows:
    """Ascending positions in the whole table, each row's label as first given, and its review."""

    positions: np.ndarray
    given: np.ndarray
    reviews: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)


class Dataset:
    """A table in memory. `gpu_ensembles.dask` has a subclass for one that stays on a cluster.

    Every choice (bin edges, the sampling rate, the pool's weights) is made on `sample`, which here
    is all the labelled rows. Results for all rows are `Partitions`, which here have one piece.
    """

    encoder: TableEncoder
    sample: TrainingSet
    rows: Partitions  # of RowLabels
    n_threads: int  # for work on one partition
    reviewed: ReviewedRows | None = None
    # Whether the weights act through the sampler however it draws.
    always_samples_by_weight = False

    def __init__(self, inputs: FitInputs, executor: Executor | None, encode_all: bool) -> None:
        """With `encode_all`, rows without a label also have a say in the columns' types."""
        name, X = inputs.name, inputs.X
        self.X, self.executor, self.has_index = X, executor, index_of(X, inputs.y) is not None
        self.labelled, self.labelled_X, self.sample_weight, groups = labelled_inputs(
            name, X, inputs.y, inputs.sample_weight, inputs.groups
        )
        table = X if encode_all else self.labelled_X
        self.encoder, encoded = fit_features(table, name, inputs.n_threads, inputs.text)
        self._all_values, self.n_threads = encoded.values, inputs.n_threads
        if encode_all and self.labelled.n_unlabelled:
            encoded = encoded[module_of(encoded.values).asarray(self.labelled.mask)]
        values = encoded.values
        classes, labels = encode_labels(self.labelled.y, len(values), name)
        self.sample = TrainingSet(
            values,
            self.encoder.n_categories,
            classes,
            labels,
            row_weights(self.sample_weight, inputs.class_weight, classes, labels),
            encode_groups(groups, len(values)),
            row_weights(self.sample_weight, None, classes, labels),
            n_derived=self.encoder.n_derived,
            sparse_rows=encoded.sparse_rows,
        )
        self.lengths, self.n_rows = [self.labelled.n_rows], len(labels)
        index = index_of(X, inputs.y)
        self._index = pd.RangeIndex(self.labelled.n_rows) if index is None else index
        self.rows = Partitions([RowLabels(self.labelled.restore(labels, -1), self._index, 0)])

    @property
    def n_unlabelled(self) -> int:
        return sum(self.lengths) - self.n_rows

    def refuse_measurement(self) -> None:
        sample = self.sample
        refuse_measurement(self.labelled, sample.classes, sample.labels, sample.values)

    def rows_for_ids(self) -> tuple[Array, np.ndarray, CountValues | None]:
        """The values and labels on which IDs are sought, and a count of any rows beyond them."""
        return self._all_values, self.rows.items[0].codes, None

    def keep_columns(self, columns: list[int]) -> None:
        values = self.sample.values[:, self.encoder.outputs_of(columns)]
        self.encoder = encoder = self.encoder.only(columns)
        self.sample = replace(
            self.sample,
            values=values,
            n_categories=encoder.n_categories,
            n_derived=encoder.n_derived,
        )
        self._all_values = None

    def group_copies(self) -> None:
        """Put the copies of a row in one group, so that none leaks into another's votes."""
        if (sample := self.sample).redundancy is None:
            found = Repeats.of(sample, self.n_threads)
            self._repeats, self.sample = found, with_copies_grouped(sample, found.copies)

    def list_repeats(self) -> dict[str, pd.Series]:
        """The sets of `copies`, and of `conflicts`: identical rows whose labels differ."""
        self.group_copies()
        index = self._index[self.labelled.mask] if self.n_unlabelled else self._index
        conflicts = self._repeats.identical.with_conflicts(self.sample.labels)
        sets = {"conflicts": conflicts, "copies": self._repeats.copies}
        return {name: each.as_series(index) for name, each in sets.items()}

    def find_leaks(self) -> list[int]:
        """The columns from which the label can be read."""
        self.group_copies()
        own = self.sample.without_derived()
        leaks = find_leaks(own.values, own.n_categories, own.labels, lambda: own.groups)
        return self.encoder.sources_of(leaks)

    def select_rows(self, chosen: Any, what: str) -> np.ndarray:
        """The positions of the rows that booleans, positions or index labels name."""
        index = self._index if self.has_index else None
        return np.flatnonzero(select_rows(chosen, index, sum(self.lengths), what))

    def device_request(self, request: str) -> str:
        """What to ask for in this process, given the estimator's `device`."""
        return request

    def device_name(self, device: Device) -> str:
        """Where the members were fitted, given the device of this process."""
        return device.name

    def max_rate(self, n_trees: int) -> float:
        """The highest sampling rate at which a forest of this size fits where it is grown."""
        return math.inf

    def fit_binner(self, cpu: Cpu, values: Array) -> Binner:
        """`values` are those of `sample`, on whichever device is to do the work."""
        with nearest_device(values, cpu) as nearest:
            return Binner.fit(cpu, edge_rows(cpu, nearest, values), self.sample.n_categories)

    def sampler(self, device: Device, replace: bool) -> Sampler:
        return Sampler(device, self.sample.labels, self.sample.weights, self.sample.groups, replace)

    def spread(self, bagger: Bagger) -> Bagger:
        """The same bagger, with its work shared among any workers."""
        return replace(bagger, executor=self.executor)

    def on_most_rows(
        self,
        fit: Callable[[Device, Progress, TrainingSet], Result],
        device: Device,
        progress: Progress,
        row_bytes: int,
    ) -> Result:
        """Run `fit` on as many rows as one process holds, given that it needs so much for each."""
        return fit(device, progress, self.sample)

    def out_of_bag_votes(self, bagging: Bagging) -> Partitions:
        """The vote counts of every labelled row."""
        return Partitions([bagging.votes_on(None)])

    def held_out_votes(
        self,
        device: Device,
        model: Model,
        trained_on: np.ndarray,
        own_votes: np.ndarray,
        by_fold: FoldModels | None = None,
    ) -> Partitions:
        """The same for a model trained on these rows of `sample`, which keep `own_votes`.

        They must be whole groups of `sample`. A row beyond it that is in one of their groups gets
        the votes of that fold's model, or none.
        """
        values = self.sample.values
        return Partitions([held_out_votes(device, model, values, None, trained_on, own_votes)])

    def on_sample(self, results: Partitions) -> np.ndarray:
        """The results of the rows of `sample`, from those of every labelled row."""
        return results.items[0]

    def restore(self, results: Partitions) -> Any:
        """One array of rows by classes for the user's table, with NaN in rows without a label."""
        like = np.concatenate(results.map(itemgetter(slice(0))).gather())
        whole = self.rows.map(RowLabels.restore, results) if self.n_unlabelled else results
        return whole.to_array(self.lengths, like)
