"""Finds copies among texts and sparse rows, of which the dense values show too little."""

import numpy as np
from scipy import sparse

from gpu_ensembles.data.copies.row_sets import RowSets, components, needed_evidence
from gpu_ensembles.data.sparse.rows import SparseRows, column_counts
from gpu_ensembles.device.hashing import random_keys

# Texts are near-identical at this Jaccard similarity of their words: one word in ten may differ.
NEAR_SIMILARITY = 0.8
# Rows that are copies by their other columns also need this similarity.
MIN_SIMILARITY = 0.5
# Texts of similarity s meet in a band with probability s ^ BAND_HASHES: in some band, 98% at 0.8.
N_BANDS, BAND_HASHES = 8, 4
# A larger set of different texts is a template, and so a common kind of case.
MAX_VARIANTS = 20


def sparse_hashes(rows: SparseRows) -> np.ndarray:
    """A uint64 for each row, the same for identical ones."""
    randoms = random_keys(0, "sparse", range(rows.counts.shape[1])) / 2.0**64
    return random_keys(0, "rows", (rows.counts @ randoms).view(np.int64))


def with_sparse_rows(copies: RowSets, identical: RowSets, rows: SparseRows) -> RowSets:
    """The `copies` of the dense columns whose sparse rows agree, joined by those of the latter."""
    present = rows.counts if rows.is_word is None else rows.counts[:, np.flatnonzero(rows.is_word)]
    present, leaders = present.astype(bool), identical.leaders()
    distinct = np.flatnonzero(leaders == np.arange(len(leaders)))
    # As for dense columns, the evidence is the sum of -log2 P(a random row has this value too).
    bits = np.log2(len(distinct) / column_counts(present[distinct]).clip(1))
    evidence = present @ bits

    dense = np.column_stack([copies.rows, copies.firsts[copies.sets]])
    equal = np.column_stack([identical.rows, leaders[identical.rows]])
    sizes = np.bincount(identical.sets)[identical.sets]
    links = [
        dense[_similarities(present, dense) >= MIN_SIMILARITY],
        equal[evidence[identical.rows] > needed_evidence(len(leaders), sizes)],
    ]
    if rows.is_word is None:
        # Indicators are no evidence: one-hot rows come close whenever categories go together.
        evidence = present @ (bits * _have_varied_values(rows.counts))
    telling = distinct[evidence[distinct] > needed_evidence(len(leaders), 2)]
    near = telling[_near_pairs(present[telling])]
    links += [near, equal[np.isin(equal[:, 1], near)]]
    return RowSets.of_equal(components(len(leaders), *np.concatenate(links).T))


def _have_varied_values(matrix: sparse.csr_array) -> np.ndarray:
    """Whether each column stores more than one distinct number."""
    any_value = np.zeros(matrix.shape[1], matrix.dtype)
    any_value[matrix.indices] = matrix.data
    differs = matrix.data != any_value[matrix.indices]
    return np.bincount(matrix.indices[differs], minlength=matrix.shape[1]) > 0


def _similarities(present: sparse.csr_array, pairs: np.ndarray) -> np.ndarray:
    """The Jaccard similarity of each pair of rows, or 1 if both are empty."""
    one, other = present[pairs[:, 0]], present[pairs[:, 1]]
    n_shared = np.diff(one.multiply(other).indptr)
    n_either = np.diff(one.indptr) + np.diff(other.indptr) - n_shared
    return np.where(n_either > 0, n_shared / n_either.clip(1), 1)


def _near_pairs(present: sparse.csr_array) -> np.ndarray:
    """Pairs of near-identical rows, by MinHash. No row may be empty."""
    n_rows, n_words = present.shape
    if n_rows < 2:
        return np.empty((0, 2), np.int64)
    codes = []
    for band in range(N_BANDS):
        keys = np.zeros(n_rows, np.uint64)
        for seed in range(band * BAND_HASHES, (band + 1) * BAND_HASHES):
            hashes = random_keys(seed, "minhash", range(n_words))
            keys += np.minimum.reduceat(hashes.take(present.indices), present.indptr[:-1])
        order = np.argsort(keys, kind="stable")
        same = np.flatnonzero(np.diff(keys[order]) == 0)
        codes.append(order[same] * n_rows + order[same + 1])
    pairs = np.column_stack(np.divmod(np.unique(np.concatenate(codes)), n_rows))
    pairs = pairs[_similarities(present, pairs) >= NEAR_SIMILARITY]
    sets = components(n_rows, *pairs.T)
    return pairs[np.bincount(sets)[sets[pairs[:, 0]]] <= MAX_VARIANTS]
