"""What the commands do with a Parquet table that stays on a Dask cluster."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from operator import attrgetter
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from gpu_ensembles.audit.result import LabelAudit
from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import show_notes
from gpu_ensembles.cli.review import Review
from gpu_ensembles.cli.scoring import Predictions, Score, noise_matrix_of, score_of
from gpu_ensembles.cli.training import describe_table, leaking_columns
from gpu_ensembles.dask.copy_keys import CopyKeys
from gpu_ensembles.dask.partitions import parts_of
from gpu_ensembles.dask.workers import Workers
from gpu_ensembles.data.encoding import TableEncoder, fit_encoder
from gpu_ensembles.data.labelled_rows import describe_unlabelled
from gpu_ensembles.data.value_counts import COUNTED_VALUES, ValueCounts
from gpu_ensembles.estimators.robust import RobustClassifier
from gpu_ensembles.tables.in_parts import ColumnTypes, count_part, sample_part
from gpu_ensembles.tables.options import counted
from gpu_ensembles.tables.table_file import Chunk, TableFile
from gpu_ensembles.tables.training import TrainingTable, interpret

# A table stays on the cluster when its cells, at eight bytes each, pass this part of the memory of
# a worker or of this process. A part of it takes the second share, up to MAX_PART_BYTES.
WHOLE_FRACTION, PART_FRACTION, MAX_PART_BYTES = 1 / 4, 1 / 32, 2**28
WRITTEN_CELLS = 2**23

_task = dask.delayed(pure=False)


def split_if_large(args: Namespace, client: Any) -> tuple[TableFile, list[TableFile]] | None:
    """The file and its parts, if it is Parquet and too large to read whole."""
    file = TableFile(args.file, arguments.read_options(args), [args.target])
    memory = Workers(client, args.device).memory_bytes
    parts = file.split(rows_per_part(file, memory))
    n_bytes = 8 * len(file.names) * sum(part.n_stored_rows for part in parts)
    return (file, parts) if n_bytes > WHOLE_FRACTION * memory else None


def rows_per_part(file: TableFile, memory_bytes: float) -> int:
    return 1 + int(min(PART_FRACTION * memory_bytes, MAX_PART_BYTES) / 8 / len(file.names))


@dataclass(frozen=True)
class _Column:
    """One field of every part, as the estimators take a Dask collection."""

    parts: list[Any]

    def to_delayed(self, optimize_graph: bool) -> list[Any]:
        return self.parts


def _count_rows(table: TrainingTable) -> tuple[Counter[Any], int]:
    return Counter(pd.Series(table.y).value_counts().to_dict()), len(table.rows) - len(table.y)


def _predictions(table: TrainingTable, probabilities: np.ndarray, *about: Any) -> Predictions:
    return Predictions.of(table.y.to_numpy(), probabilities, *about)


def _keys_of(table: TrainingTable, finder: tuple[TableEncoder, CopyKeys]) -> np.ndarray:
    (encoder, keys), rows = finder, table.rows[: len(table.y)]
    return keys.of(encoder.transform(table.X, "fit")[:], rows) if len(rows) else rows


class ClusterTable:
    """Stands in for a `TrainingTable`. Its parts are read again whenever they are needed."""

    def __init__(
        self, args: Namespace, client: Any, file: TableFile, parts: list[TableFile]
    ) -> None:
        self._client, choices = client, arguments.column_choices(args)
        target, n_rows = file.resolve(args.target, "--target"), sum(p.n_stored_rows for p in parts)

        def on_parts(function: Callable[..., Any], *shared: Any) -> list[Any]:
            return client.compute([_task(function)(part, *shared) for part in parts], sync=True)

        def count_values(name: str) -> tuple[float, int]:
            counts = ValueCounts.merge(on_parts(count_part, name, COUNTED_VALUES / n_rows))
            return counts.n_distinct, counts.n_filled

        sample = interpret(
            file, Chunk.join(on_parts(sample_part, target, n_rows)), choices, count_values
        )
        self.leaking_columns = partial(leaking_columns, sample, len(sample.rows) / n_rows)
        group = None if choices.group is None else file.resolve(choices.group, "--group")
        column_types = ColumnTypes.of(sample, group)
        once = dask.delayed(column_types, pure=False, traverse=False)
        self._tables = [_task(ColumnTypes.read)(once, part) for part in parts]
        self.X, self.y = self._column("X"), self._column("y")
        self.groups = None if column_types.group is None else self._column("groups")

        sizes, self._n_unlabelled = zip(*self._each(_count_rows), strict=True)
        notes, n_unlabelled = list(column_types.sample.notes), sum(self._n_unlabelled)
        if n_unlabelled:
            notes.append(describe_unlabelled(n_unlabelled))
        notes.append(f"The table stays on the cluster, in {counted(len(parts), 'part')}.")
        show_notes(notes)
        table = replace(column_types.sample, notes=notes)
        self._sample, self.schema = sample, table.schema
        self.summary = describe_table(args, table, sum(sizes, Counter()), n_unlabelled)

    def _column(self, name: str) -> _Column:
        return _Column([_task(getattr)(table, name) for table in self._tables])

    def _each(self, function: Callable[..., Any], *more: Any) -> list[Any]:
        return self._client.compute(list(map(_task(function), self._tables, *more)), sync=True)

    def _copy_keys(self) -> _Column:
        encoder, values = fit_encoder(self._sample.X, "fit")
        keys = CopyKeys.from_sample(values[:], encoder.n_categories, self.summary["rows"])
        once = dask.delayed((encoder, keys), pure=False, traverse=False)
        return _Column([_task(_keys_of)(table, once) for table in self._tables])

    def fit_and_score(self, model: Any) -> Score | None:
        is_grouped = self.groups is not None or isinstance(model, RobustClassifier)
        model.set_params(oob_score=True).fit(
            self.X,
            self.y,
            groups=self.groups if is_grouped else self._copy_keys(),
            client=self._client,
        )
        parts = parts_of(model.oob_decision_function_)
        about = model.classes_, noise_matrix_of(model), len(parts)
        unseen = self._each(_predictions, parts, *([each] * len(parts) for each in about))
        return score_of("out-of-bag", unseen)

    def review(self, audit: LabelAudit, everything: bool) -> "ClusterReview":
        # The model goes only where there are rows without a label.
        lone = [
            dask.delayed(replace(audit, table=None, model=model), pure=False, traverse=False)
            for model in (None, audit.model)
        ]
        parts = zip(self._tables, parts_of(audit.table), self._n_unlabelled, strict=True)
        reviews = [
            _task(_review_part)(table, lone[n_unlabelled > 0], issues, everything)
            for table, issues, n_unlabelled in parts
        ]
        return ClusterReview(self._client, self._client.compute(reviews))


@dataclass(frozen=True)
class _PartReview:
    rows: pa.Table
    names: dict[str, str]
    notes: list[str]

    def __sizeof__(self) -> int:
        return self.rows.nbytes

    def suspicion(self) -> np.ndarray:
        """Rows without a label come last."""
        return self.rows[self.names["p_wrong"]].fill_null(-1).to_numpy().astype(np.float32)

    def run(self, first: int, length: int) -> pa.Table:
        # A slice would be pickled with all of its parent.
        return self.rows.take(np.arange(first, first + length))


def _review_part(
    table: TrainingTable, audit: LabelAudit, issues: pd.DataFrame, everything: bool
) -> _PartReview:
    own = {field.name: getattr(audit, field.name) for field in fields(audit)}
    own["table"] = issues.reset_index(drop=True)
    review = Review(table, LabelAudit(**own), everything)
    return _PartReview(pa.concat_tables(review.chunks()), review.names, review.notes())


class ClusterReview:
    """As `Review`: it merges the parts' reviews, each of which is in order."""

    def __init__(self, client: Any, parts: list[Any]) -> None:
        self._client, self._parts = client, parts
        suspicions = client.gather(client.map(_PartReview.suspicion, parts, pure=False))
        owners = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, suspicions)))
        self._owners = owners[np.argsort(-np.concatenate(suspicions), kind="stable")]
        self.names, self._notes = client.submit(attrgetter("names", "notes"), parts[0]).result()
        heads = client.map(_PartReview.run, parts, first=0, length=0, pure=False)
        self._empty = pa.concat_tables(client.gather(heads), promote_options="permissive")

    def __len__(self) -> int:
        return len(self._owners)

    def notes(self) -> list[str]:
        return self._notes

    def chunks(self) -> Iterator[pa.Table]:
        yield self._empty
        done, step = np.zeros(len(self._parts), int), 1 + WRITTEN_CELLS // self._empty.num_columns
        for first in range(0, len(self), step):
            owners = self._owners[first : first + step]
            lengths = np.bincount(owners, minlength=len(self._parts))
            runs = self._client.map(_PartReview.run, self._parts, done, lengths, pure=False)
            rows = pa.concat_tables(self._client.gather(runs), promote_options="permissive")
            yield rows.cast(self._empty.schema).take(np.argsort(np.argsort(owners, kind="stable")))
            done = done + lengths
