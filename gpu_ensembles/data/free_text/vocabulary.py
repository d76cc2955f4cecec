"""TF-IDF features of one text column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from gpu_ensembles.data.free_text.tokens import NGRAM, PAIR, WORD, Tokens, kinds_of
from gpu_ensembles.data.sparse.rows import SparseRows, column_counts, most_frequent

MAX_TERMS = 2**18
# A word has many n-grams, so each weighs less.
KIND_WEIGHTS = {WORD: 1.0, PAIR: 0.8, NGRAM: 0.5}
# Below one, this spares common words such as "not", on which sentiment depends.
IDF_POWER = 0.6
MAX_WEIGHT = 100


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The ascending `keys` of the terms that occur twice or more, and their `weights`.

    A term that is in d of n rows weighs KIND_WEIGHTS[kind] * (1 + ln((n + 1) / (d + 1))) ^
    IDF_POWER. A word or pair that a row has c times adds 1 + ln(c) times the weights of its terms.
    Each row is then scaled to the length 1 that it would have if no two words shared a term.
    """

    keys: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        keys, weights = self.keys, self.weights
        if not (
            (keys.dtype, weights.dtype, keys.ndim) == (np.int64, np.float32, 1)
            and weights.shape == keys.shape
            and (keys[1:] > keys[:-1]).all()
            and ((weights > 1 / MAX_WEIGHT) & (weights < MAX_WEIGHT)).all()
        ):
            raise ValueError("a vocabulary has the wrong shape or impossible numbers")

    @classmethod
    def fit(cls, tokens: Tokens) -> Self:
        n_rows = tokens.counts.shape[0]
        codes, keys = pd.factorize(tokens.keys, sort=True)
        frequencies = np.bincount(codes, column_counts(tokens.counts)[tokens.owners], len(keys))
        kept = most_frequent(frequencies, MAX_TERMS, minimum=2)
        idf = 1 + np.log((n_rows + 1) / (frequencies[kept].clip(0, n_rows) + 1))
        by_kind = np.array([KIND_WEIGHTS[kind] for kind in sorted(KIND_WEIGHTS)])
        return cls(keys[kept], (by_kind[kinds_of(keys[kept])] * idf**IDF_POWER).astype(np.float32))

    def __len__(self) -> int:
        return len(self.keys)

    def transform(self, tokens: Tokens) -> SparseRows:
        """The columns of the result's `counts` are those of the tokens'."""
        features, n_columns = self._find(tokens.keys), tokens.counts.shape[1]
        owners, features = tokens.owners[features >= 0], features[features >= 0].astype(np.int32)
        weights = self.weights[features]
        terms = sparse.csr_array((weights, (owners, features)), (n_columns, len(self)))
        counts = tokens.counts.copy()
        counts.data = 1 + np.log(counts.data)
        lengths = np.sqrt(counts.power(2) @ np.bincount(owners, np.square(weights), n_columns))
        counts.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(counts.indptr))
        return SparseRows(counts, terms, np.arange(n_columns) < len(tokens.words))

    def _find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's position in the vocabulary, or -1."""
        if not len(self):
            return np.full(len(keys), -1)
        codes, distinct = pd.factorize(keys, sort=True)
        places = np.searchsorted(self.keys, distinct).clip(0, len(self) - 1)
        return np.where(self.keys[places] == distinct, places, -1)[codes]
