"""A table with labels as a list of parts, so that the commands need not know where it is held."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from gpu_ensembles.data.copies.search import copy_groups
from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.data.leaks import find_leaks
from gpu_ensembles.device.choice import count_threads
from gpu_ensembles.tables.options import ColumnChoices, ReadOptions
from gpu_ensembles.tables.table_file import TableFile
from gpu_ensembles.tables.training import TrainingTable, read_training_table


class Table:
    """A table in memory, which is its own only part. The subclass in `dask/` has many.

    Each of `parts` is a `TrainingTable`, or a handle for one on a worker: compute on them with
    `map`, and fetch the results with `gather`. `sample` holds a random `fraction` of the rows.
    `client` is the Dask client to fit with, if there is one.
    """

    fraction = 1.0

    def __init__(self, table: TrainingTable, client: Any) -> None:
        self.sample, self.client = table, client
        self.parts: list[Any] = [table]

    def map(
        self, function: Callable[..., Any], *by_part: Sequence[Any], **shared: Any
    ) -> list[Any]:
        """As the built-in `map`, with keyword arguments that are the same for every part."""
        return list(map(partial(function, **shared), *by_part))

    def persist(self, results: list[Any]) -> list[Any]:
        """Results of `map` that will not be computed again, however often they are used."""
        return results

    def gather(self, results: list[Any]) -> list[Any]:
        """Results of `map` as values in this process."""
        return results

    def join(self, results: list[Any]) -> Any:
        """A value or a result of `map` for each part, as one argument for an estimator."""
        return results[0]

    def split(self, result: Any) -> list[Any]:
        """The inverse of `join`, for what an estimator returns."""
        return [result]

    def field(self, name: str) -> Any:
        """An attribute of the parts, such as "X", for the whole table."""
        is_absent = getattr(self.sample, name) is None
        return None if is_absent else self.join(self.map(attrgetter(name), self.parts))

    def groups_with_copies(self) -> Any:
        """Groups in which no row is scored by a model that saw its copy."""
        encoder, values = fit_encoder(self.sample.X, "fit", n_threads := count_threads(None))
        labels, groups = self.sample.y.codes, self.sample.groups
        return copy_groups(values, encoder.n_categories, labels, groups, n_threads)

    def leaking_columns(self) -> list[str]:
        encoder, values = fit_encoder(self.sample.X, "fit")
        encoded = values, encoder.n_categories, self.sample.y.codes
        leaks = find_leaks(
            *encoded, partial(copy_groups, *encoded, self.sample.groups), self.fraction
        )
        return [encoder.names[j] for j in leaks]


class Backend:
    """Reads and predicts in this process. The subclass in `dask/` shares that with a cluster."""

    client: Any = None

    def read(
        self, path: str, choices: ColumnChoices, options: ReadOptions, in_memory: bool
    ) -> Table:
        """`in_memory` says that the table must be loaded here, however large it is."""
        return Table(read_training_table(path, choices, options), self.client)

    def predict(
        self, function: Callable[[Any, TableFile], Iterator[Any]], model: Any, file: TableFile
    ) -> Iterator[Any]:
        """All that `function(model, part)` yields for each part of the file, in order."""
        return function(model, file)
