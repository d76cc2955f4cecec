"""The background: the rows from which a column's values are taken when it is "left out".

The default one is made from each column's quantiles, so a model keeps no training row for it.
"""

import numpy as np
from scipy import sparse

from gpu_ensembles.data.columns import device_of
from gpu_ensembles.data.edge_rows import stratified_rows
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.sparse.rows import EncodedTable, SparseRows
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import to_host

N_QUANTILES = 32
SAMPLED_ROWS = 1024
# The time of an explanation grows in proportion to the rows of its background.
MAX_BACKGROUND_ROWS = 100


def column_quantiles(data: TrainingSet) -> np.ndarray:
    """The midpoints of N_QUANTILES equal groups of each encoded column, as [quantile, column].

    Missing values sort last, so they and the categories appear in proportion to their frequency.
    """
    weighted = None if data.weights is None else np.flatnonzero(data.weights)
    n_rows = data.n_rows if weighted is None else len(weighted)
    rows = stratified_rows(n_rows, min(n_rows, SAMPLED_ROWS), "quantile")
    with device_of(data.values):
        sample = to_host(data.values[rows if weighted is None else weighted[rows]])
    ranks = (2 * np.arange(N_QUANTILES) + 1) * len(sample) // (2 * N_QUANTILES)
    return np.sort(sample, axis=0)[ranks]


def check_quantiles(quantiles: object, encoder: TableEncoder) -> None:
    """Raise ValueError if the quantiles, which may come from a damaged file, are unusable."""
    if not (
        isinstance(quantiles, np.ndarray)
        and quantiles.dtype in (np.float32, np.float64)
        and quantiles.shape == (N_QUANTILES, encoder.n_outputs)
        and not np.isinf(quantiles).any()
    ):
        raise ValueError("the columns' quantiles have the wrong shape or impossible numbers")


def default_background(encoder: TableEncoder, quantiles: np.ndarray) -> EncodedTable:
    """A Latin hypercube: each column holds each of its quantiles once, in an order of its own.

    Texts have no words, and the columns of a sparse matrix that are not kept dense are zero.
    """
    n_rows, n_own = len(quantiles), len(encoder.sources)
    # The legacy generator's stream is fixed for ever, so a saved model keeps its background.
    orders = np.random.RandomState(0).rand(n_own, n_rows).argsort(axis=1).T
    # A date's parts and an embedding's numbers are missing together, in the rows where their column
    # is. A model never saw them half missing, and would take such a row for a present one.
    is_missing = np.isnan(np.take_along_axis(quantiles[:, :n_own], orders, axis=0))
    orders = np.lexsort((orders, is_missing[:, encoder.sources]), axis=0).argsort(axis=0)
    values = np.zeros_like(quantiles)
    values[:, :n_own] = np.take_along_axis(quantiles[:, :n_own], orders, axis=0)
    if encoder.sparse:
        stored = sparse.csr_array(values[:, :n_own])
        parts = stored.data, encoder.sparse.dense_columns[stored.indices], stored.indptr
        return encoder.sparse.encode(sparse.csr_array(parts, shape=(n_rows, encoder.n_inputs)))
    no_words = sparse.csr_array((n_rows, encoder.n_sparse_features), dtype=np.float32)
    return EncodedTable(values, SparseRows.of(no_words) if encoder.text else None)


def sample_background(table: EncodedTable) -> EncodedTable:
    """At most MAX_BACKGROUND_ROWS of the user's own rows, spread over the whole table."""
    return table[stratified_rows(len(table), min(len(table), MAX_BACKGROUND_ROWS), "backgrnd")]
