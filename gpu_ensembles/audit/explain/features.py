"""What an audit keeps of X, so that it can explain any row later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.audit.lookup import aligned, fetch, names_of_columns, read_cells
from gpu_ensembles.data.copies.search import copy_groups
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.labelled_rows import take_rows
from gpu_ensembles.data.labels import read_vector
from gpu_ensembles.device.arrays import module_of, to_host
from gpu_ensembles.noise.review_sample import uniforms
from gpu_ensembles.training.dataset import Dataset, RowLabels
from gpu_ensembles.training.partitions import Partitions

# A row is compared with a sample of about so many rows, and fewer in a wide table.
MAX_SAMPLED, MIN_SAMPLED, SAMPLED_CELLS = 20_000, 1000, 2**20
# So that rare classes are in the sample, each may take an equal part of this fraction of it.
RARE_FRACTION = 0.25


@dataclass(frozen=True)
class Features:
    """`tables` and `groups` refer to the user's own inputs, and are not copies.

    `values` has the encoded rows of the sample, which are at `positions` in the whole table.
    `known_groups` has the groups of the fit, which include copies, for the rows at
    `known_positions`: all that have a label, or the dataset's own sample of them.
    """

    rows: Partitions
    tables: Partitions
    groups: Partitions | None
    has_index: bool
    encoder: TableEncoder
    n_categories: tuple[int, ...]
    values: np.ndarray
    positions: np.ndarray
    known_groups: np.ndarray | None
    known_positions: np.ndarray | None
    knows_all_copies: bool  # whether they were sought among all the labelled rows at once

    @classmethod
    def keep(cls, dataset: Dataset, groups: Any) -> Self:
        rows, data = dataset.rows, dataset.sample
        positions = dataset.on_sample(rows.map(_labelled_positions))
        size = np.clip(SAMPLED_CELLS // data.values.shape[1], MIN_SAMPLED, MAX_SAMPLED)
        class_sizes = np.bincount(data.labels).clip(1)
        chances = size * np.maximum(1 / data.n_rows, RARE_FRACTION / len(class_sizes) / class_sizes)
        chosen = np.flatnonzero(uniforms(0, "explain", positions) < chances[data.labels])
        return cls(
            rows,
            rows.split(dataset.X, "X").map(_frozen),
            None if groups is None else rows.split(groups, "groups").map(_frozen),
            dataset.has_index,
            dataset.encoder,
            data.n_categories,
            to_host(data.values[module_of(data.values).asarray(chosen)]),
            positions[chosen],
            data.groups,
            None if data.groups is None else positions,
            data.redundancy is not None and data.n_rows == dataset.n_rows,
        )

    def without_table(self) -> Self:
        """With no cell of X or of `groups`. The fit's numbered groups stand in for the latter."""
        return replace(self, tables=Partitions([]), groups=None, values=self.values[:0].copy())

    def with_table(self, X: Any) -> Self:
        features = replace(self, tables=self.rows.split(X, "X").map(_frozen))
        return replace(features, values=features.encode(self.positions))

    @property
    def quotable_columns(self) -> list[int]:
        """The encoded columns that each stand for one short cell of X."""
        kinds = (column.kind for column in self.encoder.columns)
        return [
            j for j, kind in enumerate(kinds) if kind not in ("identifier", "text", "embedding")
        ]

    @property
    def text_names(self) -> list[str]:
        return [column.name for column in self.encoder.columns if column.kind == "text"]

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The names of all the columns of X, including any that were left out of the fit."""
        return names_of_columns(self.rows, self.tables, "X")

    def cells(self, positions: Any, names: Sequence[str]) -> np.ndarray:
        """The user's own values in these rows and columns."""
        columns = pd.Index(self.column_names).get_indexer(names)
        read = partial(read_cells, columns.tolist(), self.has_index, "X")
        return fetch(self.rows, positions, read, self.tables)

    def encode(self, positions: np.ndarray) -> np.ndarray:
        read = partial(_encode, self.encoder, self.has_index)
        return fetch(self.rows, positions, read, self.tables)

    def group_codes(self, positions: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        """Arrays with a code for each of these encoded rows, and then for each row of the sample.

        Two rows that share a code in any of the arrays are one row, copies, or of one group.
        """
        everything = np.concatenate([positions, self.positions])
        codes = [everything]
        if self.groups is not None:
            read = partial(_read_groups, self.has_index)
            names = fetch(self.rows, everything, read, self.groups)
            codes.append(pd.factorize(names, use_na_sentinel=False)[0])
        if self.known_groups is not None and self.known_positions is not None:
            places = self.known_positions.searchsorted(everything)
            is_known = self.known_positions.take(places, mode="clip") == everything
            groups = self.known_groups.take(places, mode="clip")
            codes.append(np.where(is_known, groups, -1 - everything))
        if not (self.knows_all_copies and fetch(self.rows, positions, _has_label).all()):
            codes.append(self._copies(everything, np.concatenate([values, self.values])))
        return [each.astype(np.int32) for each in codes]

    def _copies(self, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A code for each set of copies, for rows that the fit's own search did not report on."""
        _, firsts, order = np.unique(positions, return_index=True, return_inverse=True)
        own = self.encoder.without_derived(values[firsts])
        codes = copy_groups(*own, np.zeros(len(firsts), int), None)
        return order if codes is None else codes[order]


def _labelled_positions(rows: RowLabels) -> np.ndarray:
    return rows.labelled(np.arange(rows.first, rows.first + len(rows.codes), dtype=np.int32))


def _has_label(rows: RowLabels, places: np.ndarray) -> np.ndarray:
    return rows.codes[places] >= 0


def _frozen(data: Any) -> Any:
    """A shallow copy keeps its rows and columns when the user sorts or drops them in place."""
    return data.copy(deep=False) if isinstance(data, pd.DataFrame | pd.Series) else data


def _encode(
    encoder: TableEncoder, has_index: bool, rows: RowLabels, places: np.ndarray, X: Any
) -> np.ndarray:
    X = take_rows(aligned(rows, X, has_index, "X"), places, "X", len(rows.codes))
    return to_host(encoder.transform(X, "explain")[:])


def _read_groups(has_index: bool, rows: RowLabels, places: np.ndarray, groups: Any) -> np.ndarray:
    groups = take_rows(aligned(rows, groups, has_index, "groups"), places, "groups")
    codes, names = read_vector(groups, None, "groups", allow_missing=True).factorize()
    return np.append(names.astype(object), np.array([None]))[codes]
