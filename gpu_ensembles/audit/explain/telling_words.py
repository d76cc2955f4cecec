"""The words of a row's text that are much commoner in one class than in another."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpu_ensembles.audit.explain.explanation import TellingWord
from gpu_ensembles.audit.explain.telling_columns import log_ratios, strongest

MAX_WORDS, MAX_CHARACTERS = 5, 5000
# A text has many words, so each needs this many times a column's ratio to be more than chance.
EXTRA_RATIO = 1.4
# Chinese and Japanese have no spaces, so each pair of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Listed, because `\w` would split a word at a combining accent.
_PUNCTUATION = r"\s!-/:-@\[-`{-~\xa1-\xbf\u2000-\u206f\u3000-\u303f\uff01-\uff20"
_LETTER = f"[^{_PUNCTUATION}{_UNSPACED}]"
_WORD = re.compile(f"{_LETTER}(?:['\u2019]?{_LETTER})+")
_PAIR = re.compile(f"(?=([{_UNSPACED}]{{2}}))")


def words_of(cell: Any) -> list[str]:
    """The distinct words as they are written, apart from case, so that a reader can find them."""
    text = cell[:MAX_CHARACTERS].lower() if isinstance(cell, str) else ""
    return list(
        dict.fromkeys(_WORD.findall(text) + ([] if text.isascii() else _PAIR.findall(text)))
    )


@dataclass(frozen=True)
class WordCounts:
    """`counts[class, word]` is the number of sampled rows that have the word in this column."""

    column: str
    codes: dict[str, int]
    counts: sparse.csr_array

    @classmethod
    def fit(cls, column: str, cells: Iterable[Any], classes: np.ndarray, n_classes: int) -> Self:
        codes: dict[str, int] = {}
        rows = [[codes.setdefault(word, len(codes)) for word in words_of(cell)] for cell in cells]
        words = np.array([code for row in rows for code in row], np.int32)
        places = classes.repeat(list(map(len, rows))), words
        # The last column is empty, and stands for a word that the sample lacks.
        counts = sparse.csr_array((np.ones(len(words)), places), (n_classes, len(codes) + 1))
        return cls(column, codes, counts)

    def telling(
        self, cells: Iterable[Any], pairs: np.ndarray, is_own: np.ndarray, sizes: np.ndarray
    ) -> list[list[list[TellingWord]]]:
        """For each row and each class of its pair, the words that speak for that class.

        `is_own` marks the class in which the row itself was counted, and `sizes` are without it.
        """
        rows = list(map(words_of, cells))
        lengths = list(map(len, rows))
        if not any(lengths):
            return [[[], []] for _ in rows]
        codes = np.array([self.codes.get(word, len(self.codes)) for row in rows for word in row])
        pairs, is_own, sizes = (each.repeat(lengths, axis=0) for each in (pairs, is_own, sizes))
        counts = (self.counts[pairs.ravel(), codes.repeat(2)].reshape(-1, 2) - is_own).clip(0)
        ends = np.cumsum(lengths)[:-1]
        scores = np.split(log_ratios(counts, sizes) - np.log(EXTRA_RATIO), ends)
        fractions = np.split(counts / sizes.clip(1), ends)
        return [
            [
                [
                    TellingWord(self.column, words[k], *own[k].tolist())
                    for k in strongest(side, MAX_WORDS)
                ]
                for side in sides.T
            ]
            for words, sides, own in zip(rows, scores, fractions, strict=True)
        ]
