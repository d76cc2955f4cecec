"""The audit of a table that stays on a Dask cluster."""

import copy
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import futures_of

from gpu_ensembles.audit.findings import column_labels, leave_out_ids
from gpu_ensembles.audit.label_issues import LabelIssues, suggest_labels, with_unlabelled
from gpu_ensembles.audit.result import LabelAudit, sums_by_class
from gpu_ensembles.dask.dataset import PartitionedDataset
from gpu_ensembles.dask.partition import Partition
from gpu_ensembles.dask.partitions import parts_of
from gpu_ensembles.dask.workers import Workers
from gpu_ensembles.data.alignment import index_of
from gpu_ensembles.data.copies.search import copy_groups
from gpu_ensembles.data.labelled_rows import LabelledRows
from gpu_ensembles.data.leaks import find_leaks
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.estimators.robust import RobustClassifier
from gpu_ensembles.noise.known_noise import read_noise
from gpu_ensembles.noise.noise_model import NoiseModel

# The review plan comes from a histogram of `p_wrong`, which spares sorting the table.
N_LEVELS = 4096


class PartitionedAudit(LabelAudit):
    """`table` is a Dask DataFrame, partitioned as X is. No `conflicts` or `copies` are listed."""

    def _compute(self, *collections: Any) -> tuple[Any, ...]:
        """On the cluster that holds the table, whose client need not be the default one."""
        client = futures_of(self.table)[0].client
        if client is not None and client.status != "running":
            raise RuntimeError(
                "The audit's table was on a Dask cluster whose client is closed. Keep what you "
                "need while it is open, as with most_suspect() or table.to_parquet(folder)."
            )
        return dask.compute(*collections, scheduler=client)

    def _on_parts(self, function: Any) -> tuple[Any, ...]:
        return self._compute(*map(dask.delayed(function, pure=False), parts_of(self.table)))

    @cached_property
    def _classes(self) -> pd.DataFrame:
        return pd.concat(self._on_parts(sums_by_class)).groupby("given").sum()

    @cached_property
    def _running_sums(self) -> np.ndarray:
        """Of rows and of `p_wrong`, from the highest level down."""
        levels = np.sum(self._on_parts(_histogram), axis=0)[:, ::-1]
        return np.pad(levels[:, levels[0] > 0].cumsum(axis=1), ((0, 0), (1, 0)))

    def _expected_wrong(self, sizes: np.ndarray) -> np.ndarray:
        return np.interp(sizes, *self._running_sums)

    def most_suspect(self, k: int | None = None) -> pd.DataFrame:
        """The k rows of `table` to review first, in memory; by default all that are flagged."""
        table = (
            self.table[self.table["flagged"]] if k is None else self.table.nlargest(k, "p_wrong")
        )
        table = self._compute(table)[0].dropna(subset="p_wrong")
        return table.sort_values("p_wrong", ascending=False, kind="stable")

    def to_html(self, *arguments: Any, **options: Any) -> None:
        raise NotImplementedError(
            "The report needs the audit of a table in memory. Use most_suspect() and by_class()."
        )


def _histogram(table: pd.DataFrame) -> np.ndarray:
    p_wrong = table["p_wrong"].dropna().to_numpy()
    levels = (p_wrong * N_LEVELS).astype(np.int64)
    return np.stack([np.bincount(levels, each, N_LEVELS + 1) for each in (None, p_wrong)])


def _judge(partition: Partition, probabilities: np.ndarray, noise: NoiseModel) -> LabelIssues:
    return LabelIssues.reach(noise, probabilities, partition.labels)


def _table_of(partition: Partition, issues: LabelIssues, classes: np.ndarray) -> pd.DataFrame:
    return issues.table(classes, partition.numbers if partition.index is None else partition.index)


def _with_unlabelled(
    table: pd.DataFrame, model: RobustClassifier, first_row: int, X: Any, y: Any
) -> pd.DataFrame:
    rows, index = LabelledRows.read(y, len(X)), index_of(X)
    suggested = suggest_labels(model, X, rows)
    index = pd.Index(np.arange(first_row, first_row + len(X))) if index is None else index
    return with_unlabelled(table, rows, suggested, index)


def _add_unlabelled(
    shards: PartitionedDataset, tables: list[Any], model: RobustClassifier
) -> list[Any]:
    """`tables` has one for each partition."""
    # Dask has its own threads.
    once, add = shards.once(copy.copy(model).set_params(n_jobs=1)), dask.delayed(_with_unlabelled)
    parts = zip(tables, offsets_of(np.array(shards.lengths)).tolist(), shards.parts, strict=False)
    return shards.client.compute([add(table, once, first, *part) for table, first, part in parts])


def audit_partitions(
    model: RobustClassifier, workers: Workers, X: Any, y: Any, groups: Any, drop_ids: bool
) -> PartitionedAudit:
    shards = PartitionedDataset(workers, "audit_labels", X, y, groups=groups)
    sample, classes = shards.even_sample(), shards.schema.classes
    kept, values, findings = leave_out_ids(
        X, shards.encoder, sample.values, sample.labels, drop_ids, shards.count_values
    )
    names, n_categories = column_labels(X, shards.encoder), shards.encoder.only(kept).n_categories
    groups_of = partial(copy_groups, values, n_categories, sample.labels, sample.groups)
    leaks = find_leaks(values, n_categories, sample.labels, groups_of, shards.chance)
    findings = replace(findings, leaking_columns=[names[kept[j]] for j in leaks])
    if findings.ids_left_out:
        shards.keep_columns(kept)
    shards.refuse_measurement()
    model = model._trained_on_shards(shards)
    noise, client = model.model_.noise, workers.client

    blocks = client.compute(parts_of(model.oob_decision_function_))
    blocks = [block for block, size in zip(blocks, shards.sizes, strict=True) if size]
    issues = client.map(_judge, shards.futures, blocks, noise=shards.once(noise), pure=False)
    tables = client.map(_table_of, shards.futures, issues, classes=classes, pure=False)
    counts = np.sum(client.gather(client.map(attrgetter("counts"), issues)), axis=0)
    empty = client.submit(pd.DataFrame.head, tables[0], 0).result()
    tables = shards.in_place(tables, empty)
    if shards.n_unlabelled:
        tables = _add_unlabelled(shards, tables, model)
        empty = client.submit(pd.DataFrame.head, tables[0], 0).result()
        model._restore_partitions(shards)
    divisions = X.divisions if getattr(X, "known_divisions", False) else None
    # Or Dask would turn labels of any type that it holds as objects into text.
    with dask.config.set({"dataframe.convert-string": False}):
        table = dd.from_delayed(tables, meta=empty, divisions=divisions)
        table = shards.settle(table)
    known = read_noise(model.noise, classes)
    findings = replace(findings, n_unlabelled=shards.n_unlabelled)
    return PartitionedAudit._assemble(table, counts, classes, noise, known, findings, model)
