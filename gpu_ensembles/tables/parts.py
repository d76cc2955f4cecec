"""A table with labels as partitions, so that the commands need not know where it is held."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

from gpu_ensembles.data.copies.search import copy_groups
from gpu_ensembles.data.encoding import fit_encoder, fit_features
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.data.leaks import find_leaks
from gpu_ensembles.device.choice import count_threads
from gpu_ensembles.tables.options import ColumnChoices
from gpu_ensembles.tables.table_file import TableFile
from gpu_ensembles.tables.training import TrainingTable, interpret
from gpu_ensembles.training.partitions import Partitions


class Table:
    """A table in memory, which is a single partition. The subclass in `dask/` has many.

    Each of `parts` is a `TrainingTable`, and `sample` holds a random `fraction` of the rows.
    `client` is the Dask client to fit with, if there is one.
    """

    fraction = 1.0

    def __init__(self, table: TrainingTable, client: Any) -> None:
        self.sample, self.parts, self.client = table, Partitions([table]), client

    def join(self, pieces: Partitions) -> Any:
        """A piece for each part, as one argument for an estimator."""
        return pieces.items[0]

    def field(self, name: str) -> Any:
        """An attribute of the parts, such as "X", for the whole table."""
        is_absent = getattr(self.sample, name) is None
        return None if is_absent else self.join(self.parts.map(attrgetter(name)))

    def groups_with_copies(self) -> Any:
        """Groups in which no row is scored by a model that saw its copy."""
        n_threads, sample = count_threads(None), self.sample
        encoder, table = fit_features(sample.X, "fit", n_threads, TextOptions())
        own = *encoder.without_derived(table.values), sample.y.codes
        return copy_groups(*own, sample.groups, n_threads, table.sparse_rows)

    def leaking_columns(self) -> list[str]:
        encoder, values = fit_encoder(self.sample.X, "fit")
        encoded = values, encoder.n_categories, self.sample.y.codes
        groups = partial(copy_groups, *encoded, self.sample.groups)
        leaks = find_leaks(*encoded, groups, self.fraction)
        return [encoder.names[j] for j in encoder.sources_of(leaks)]


class Backend:
    """Reads and predicts in this process. The subclass in `dask/` shares that with a cluster."""

    client: Any = None

    def read(self, file: TableFile, choices: ColumnChoices, in_memory: bool) -> Table:
        """`in_memory` says that the table must be loaded here, however large it is."""
        return Table(interpret(file, None, choices), self.client)

    def map(self, function: Callable[[TableFile], Any], file: TableFile) -> list[Any]:
        """`function(part)` for each part of the file, in order."""
        return [function(file)]

    def predict(
        self, function: Callable[[Any, TableFile], Iterator[Any]], model: Any, file: TableFile
    ) -> Iterator[Any]:
        """All that `function(model, part)` yields for each part of the file, in order."""
        return function(model, file)
