"""The TF-IDF features of free text, by the formulas of `data/free_text/vocabulary.py`.

ONNX has no sparse product, so the features exist only as a list of every term's occurrences.
"""

import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpu_ensembles.data.free_text.encoder import TextEncoder
from gpu_ensembles.data.free_text.tokens import (
    HASH_BITS,
    MAX_WORD_LENGTH,
    NGRAM,
    NGRAM_LENGTHS,
    PAIR,
    WORD,
)
from gpu_ensembles.data.free_text.vocabulary import Vocabulary
from gpu_ensembles.persist.onnx.graph import Tensor, add_up
from gpu_ensembles.persist.onnx.hashing import hash_spans
from gpu_ensembles.persist.onnx.words import BLANK, Words, split_words

N_HASHES = 2**HASH_BITS


class _Terms(NamedTuple):
    """For each occurrence of a term: its row, its key, and the row's count of its word or pair."""

    rows: Tensor
    keys: Tensor
    counts: Tensor


def log_length(texts: Tensor) -> Tensor:
    """A text's own column in the encoded table."""
    lengths = texts.apply("Greater", 0).astype(np.float64).rearrange("Pad", [0, 0, 0, 1])
    return (lengths.sum(1, keepdims=True) + 1).apply("Log")


def text_product(
    encoder: TextEncoder, texts: Sequence[Tensor], features: np.ndarray, rows: np.ndarray
) -> Tensor:
    """The sparse rows of these columns of code points, times a matrix: `rows` for `features`."""
    matrix = np.zeros((encoder.n_features, rows.shape[1]), np.float32)
    matrix[features] = rows
    parts = np.split(matrix, np.cumsum(list(map(len, encoder.vocabularies)))[:-1])
    products = (
        # The padding gives even a batch of empty texts a width.
        column.graph.in_chunks(
            column.astype(np.float64).rearrange("Pad", [0, 0, 0, 1]),
            partial(_product, vocabulary, part),
        )
        for column, vocabulary, part in zip(texts, encoder.vocabularies, parts, strict=True)
    )
    return add_up(products) / math.sqrt(len(texts))


def _product(vocabulary: Vocabulary, matrix: np.ndarray, texts: Tensor) -> Tensor:
    graph, terms = texts.graph, _find_terms(split_words(texts))
    # An unknown term gets the last place, whose weight is 0. The operator needs one key at least.
    features = terms.keys.index_in(np.append(vocabulary.keys, -1)).apply("Min", len(vocabulary))
    weights = graph.tensor(np.append(vocabulary.weights, np.float32(0))).take(features, 0)
    # The c occurrences of a word share its value, (1 + ln c) times the weight.
    counts = terms.counts.astype(np.float64)
    values = (counts.apply("Log") + 1) * weights
    shares = (values / counts).rearrange("Unsqueeze", [1])
    is_used = np.append(matrix.any(axis=1), False)
    places = graph.tensor(is_used * is_used.cumsum(), np.int32).take(features, 0)
    used = graph.tensor(np.pad(matrix[is_used[:-1]], ((1, 0), (0, 0))), np.float32)

    def sum_by_row(amounts: Tensor, width: int) -> Tensor:
        zeros = graph.tensor(0).rearrange("Expand", texts.length().apply("Concat", [width], axis=0))
        rows = terms.rows.rearrange("Unsqueeze", [1]).rearrange("Expand", [1, width])
        inputs = zeros.rearrange("Pad", [0, 0, 1, 0]), rows, amounts
        sums = graph.add("ScatterElements", inputs, np.float64, reduction="add")
        return sums.rearrange("Slice", [0], [-1], [0])

    squares = sum_by_row(shares * values.rearrange("Unsqueeze", [1]), 1)
    sums = sum_by_row(shares * graph.add("Gather", [used, places], np.float32), matrix.shape[1])
    return sums / squares.apply("Max", 1e-30).apply("Sqrt")


def _find_terms(words: Words) -> _Terms:
    graph, rows = words.codes.graph, words.rows
    hashes = hash_spans(words.codes, words.firsts, words.ends, HASH_BITS)
    _, numbers, counts = (rows * N_HASHES + hashes).unique()
    counts = counts.take(numbers, 0)

    following = rows.rearrange("Slice", [1], [sys.maxsize])
    (firsts,) = rows.rearrange("Slice", [0], [-1]).apply("Equal", following).nonzero(1)

    def paired(values: Tensor) -> Tensor:
        return values.take(firsts, 0) * N_HASHES + values.take(firsts + 1, 0)

    _, pair_numbers, pair_counts = paired(numbers).unique()
    owners, ngrams = _ngrams(words)
    by_kind = {
        WORD: (rows, hashes, counts),
        PAIR: (rows.take(firsts, 0), paired(hashes), pair_counts.take(pair_numbers, 0)),
        NGRAM: (rows.take(owners, 0), ngrams, counts.take(owners, 0)),
    }
    parts = [(r, keys + (kind << 2 * HASH_BITS), c) for kind, (r, keys, c) in by_kind.items()]
    return _Terms(*(graph.concatenate(list(each), 0) for each in zip(*parts, strict=True)))


def _ngrams(words: Words) -> tuple[Tensor, Tensor]:
    """The word and the hash of each word's distinct n-grams, which include a space at each end."""
    graph, owners = words.codes.graph, words.owners
    places = owners.length().arange() - words.firsts.take(owners, 0)
    lasts = (words.ends - words.firsts).apply("Min", MAX_WORD_LENGTH).take(owners, 0) - 1
    triples = [
        places.apply("Equal", 0).astype(np.int64) * BLANK,
        words.codes * places.apply("Less", MAX_WORD_LENGTH),
        places.apply("Equal", lasts).astype(np.int64) * BLANK,
    ]
    codes = graph.concatenate([each.rearrange("Unsqueeze", [1]) for each in triples], 1).reshape(-1)
    (kept,) = codes.nonzero(1)
    codes, owners = codes.take(kept, 0), owners.take(kept / 3, 0)

    shortest, longest = NGRAM_LENGTHS
    ends = owners.length().arange().rearrange("Unsqueeze", [1]) + np.arange(shortest - 1, longest)
    at_ends = owners.rearrange("Pad", [0, longest], -1).take(ends, 0)
    firsts, extras = at_ends.apply("Equal", owners.rearrange("Unsqueeze", [1])).nonzero(2)
    hashes = hash_spans(codes, firsts, firsts + extras + shortest, HASH_BITS)
    distinct = (owners.take(firsts, 0) * N_HASHES + hashes).unique()[0]
    return distinct / N_HASHES, distinct % N_HASHES
