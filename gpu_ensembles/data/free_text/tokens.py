"""Splits texts into words, and hashes the words, their pairs and their character n-grams.

Any change here alters the features of saved models, and so needs a new version of the model file.
`persist/onnx/words.py` and `text.py` take the same steps in ONNX.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gpu_ensembles.data.columns import Cells
from gpu_ensembles.data.values import as_arrow_text

# Each of these characters is a word by itself. Pairs of words then stand for most Chinese words.
OWN_CHARACTER, MARK = r"[\p{Han}\p{Hiragana}\p{P}\p{S}]", r"\p{M}"
_OWN_WORD = f"({OWN_CHARACTER}{MARK}*)"
NGRAM_LENGTHS = (2, 5)
# Only so much of a word gives n-grams. Thai has runs of a sentence's length, but nothing longer.
MAX_WORD_LENGTH = 1000
# A term's key holds its kind above two hashes of HASH_BITS.
HASH_BITS = 30
WORD, PAIR, NGRAM = range(3)


def kinds_of(keys: np.ndarray) -> np.ndarray:
    return keys >> 2 * HASH_BITS


@dataclass(frozen=True)
class Tokens:
    """A column of text as `counts`, whose columns are its distinct `words` and then its `pairs`.

    `pairs` has two positions in `words` for each. Column `owners[k]` has the term `keys[k]`: a word
    has itself and its n-grams, and a pair only itself.
    """

    counts: sparse.csr_array
    words: list[str]
    pairs: np.ndarray
    owners: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, cells: Cells) -> Self:
        rows, texts = cells.in_use().factorize()
        text_of, word_of, words = _split(as_arrow_text(texts))
        hashes = _hash_words(words)
        # In the order of their hashes, a row's words are summed alike whatever rows are beside it.
        order = np.argsort(hashes, kind="stable")
        words, hashes = [words[k] for k in order.tolist()], hashes[order]
        word_of, n_words = np.argsort(order)[word_of], len(words)

        starts = np.flatnonzero(text_of[1:] == text_of[:-1])
        codes = word_of[starts] * n_words + word_of[starts + 1]
        codes, pair_of = np.unique(codes, return_inverse=True)
        pairs = np.column_stack(np.divmod(codes, max(n_words, 1)))
        n_columns = n_words + len(pairs)
        places = np.append(text_of, text_of[starts]), np.append(word_of, n_words + pair_of)
        # The last row is empty, and stands for a missing text.
        shape, ones = (len(texts) + 1, n_columns), np.ones(len(places[0]), np.float32)
        counts = sparse.csr_array((ones, tuple(each.astype(np.int32) for each in places)), shape)

        ngram_owners, ngram_hashes = _hash_ngrams(words)
        by_kind = {
            WORD: hashes,
            PAIR: hashes[pairs[:, 0]] << HASH_BITS | hashes[pairs[:, 1]],
            NGRAM: ngram_hashes,
        }
        keys = np.concatenate([kind << 2 * HASH_BITS | each for kind, each in by_kind.items()])
        owners = np.append(np.arange(n_columns, dtype=np.int32), ngram_owners)
        return cls(counts[np.where(rows < 0, len(texts), rows)], words, pairs, owners, keys)


def fold(texts: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))


def _split(texts: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """For each word in turn, its text and its position among the distinct words; and those."""
    folded = fold(texts.combine_chunks())
    lists = pc.utf8_split_whitespace(pc.replace_substring_regex(folded, _OWN_WORD, r" \1 "))
    is_filled = pc.not_equal(words := lists.flatten(), "")
    encoded = words.filter(is_filled).dictionary_encode()
    text_of = pc.list_parent_indices(lists).filter(is_filled).to_numpy()
    return text_of, encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def _hash_words(words: list[str]) -> np.ndarray:
    from sklearn.feature_extraction import FeatureHasher  # slow to import

    if not words:
        return np.empty(0, np.int64)
    hasher = FeatureHasher(2**HASH_BITS, input_type="string")
    return hasher.transform([word] for word in words).indices.astype(np.int64)


def _hash_ngrams(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The word and the hash of each n-gram. A word's n-grams are distinct."""
    from sklearn.feature_extraction.text import HashingVectorizer

    if not words:
        return np.empty(0, np.int32), np.empty(0, np.int64)
    vectorizer = HashingVectorizer(
        analyzer="char_wb",
        ngram_range=NGRAM_LENGTHS,
        n_features=2**HASH_BITS,
        lowercase=False,
        norm=None,
        alternate_sign=False,
    )
    ngrams = vectorizer.transform(word[:MAX_WORD_LENGTH] for word in words).tocoo()
    return ngrams.row, ngrams.col.astype(np.int64)
