"""Taking Dask arrays and data frames apart, and putting results for their partitions together."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import dask
import numpy as np
import pandas as pd

from gpu_ensembles.dask.lost_workers import explaining_lost_workers
from gpu_ensembles.training.partitions import Partitions


def parts_of(data: Any, like: Any = None, what: str = "X") -> list[Any]:
    """Its runs of whole rows, as delayed values; as many as the table `like` has."""
    if not hasattr(data, "to_delayed"):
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


@dataclass(frozen=True)
class DaskPartitions(Partitions):
    """The items are delayed values or futures, for the partitions of the collection `table`.

    Without a `client`, results are lazy and Dask's default scheduler computes them.
    """

    table: Any
    client: Any = None

    @classmethod
    def of(cls, table: Any) -> "DaskPartitions":
        if isinstance(table, DaskPartitions):
            return table
        from distributed import futures_of

        # The client of the cluster that holds the table need not be the default one.
        futures = futures_of(table)
        return cls(parts_of(table), table, futures[0].client if futures else None)

    def __getstate__(self) -> object:
        if self.client is not None:
            raise TypeError(
                "Results that are on a Dask cluster cannot be pickled. Keep what you need of an "
                "audit: its model, its reviews, most_suspect() or table.to_parquet(folder)."
            )
        return super().__getstate__()

    def to_delayed(self, optimize_graph: bool) -> list[Any]:
        return self.items

    def map(self, function: Callable[..., Any], *others: Iterable[Any]) -> Self:
        # The function may hold a model, which is then in the graph only once.
        once = dask.delayed(function, pure=False, traverse=False)
        call = dask.delayed(operator.call, pure=False)
        return replace(self, items=[call(once, *row) for row in zip(self, *others, strict=True)])

    def gather(self) -> list[Any]:
        if self.client is not None and self.client.status != "running":
            raise RuntimeError(
                "The table was on a Dask cluster whose client is closed. Keep what you need "
                "while it is open, as with most_suspect() or table.to_parquet(folder)."
            )
        with explaining_lost_workers():
            return list(dask.compute(*self.items, scheduler=self.client))

    def persist(self) -> Self:
        if self.client is None:
            return self
        kept = replace(self, items=self.client.persist(self.items))
        kept.map(type).gather()  # waits, and raises any task's error
        return kept

    def split(self, data: Any, what: str) -> Self:
        items = [None] * len(self.items) if data is None else parts_of(data, self.table, what)
        return replace(self, items=items)

    def to_array(self, lengths: Sequence[float], like: np.ndarray) -> Any:
        import dask.array as da

        # Concatenating would drop the blocks that it knows to be empty.
        blocks = [da.from_delayed(part, (np.nan, *like.shape[1:]), meta=like) for part in self]
        chunks = tuple(lengths), *((size,) for size in like.shape[1:])
        return da.concatenate(blocks).map_blocks(np.asarray, chunks=chunks, meta=like)

    def to_frame(self) -> Any:
        import dask.dataframe as dd

        empty = pd.concat(self.map(lambda frame: frame.head(0)).gather())
        divisions = self.table.divisions if getattr(self.table, "known_divisions", False) else None
        # Or Dask would turn labels of any type that it holds as objects into text.
        with dask.config.set({"dataframe.convert-string": False}):
            frame = dd.from_delayed(self.items, meta=empty, divisions=divisions)
            return frame if self.client is None else self.client.persist(frame)
