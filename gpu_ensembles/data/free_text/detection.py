"""Tells free text from categories, names and codes."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.data.names import (
    is_named_as_address,
    is_named_as_code,
    is_named_as_id,
    is_named_as_name,
    is_named_as_text,
)
from gpu_ensembles.data.parsing.text import MISSING_TEXT
from gpu_ensembles.data.value_counts import ValueCounts

MIN_DISTINCT = 20
# Sentences average this many words. They are categories only if they are few and each recurs often.
SENTENCE_WORDS, MAX_LEVELS, LEVEL_ROWS = 5, 1000, 10
# Phrases, such as titles, average this many words, and this fraction of the cells differ.
PHRASE_WORDS, PHRASE_DISTINCT = 2.5, 0.5
# Titles and queries may be shorter, if the column is called so. No address is as long as a passage.
TITLE_WORDS, PASSAGE_WORDS = 1.5, 20
# Names have a capital at the start of over this fraction of their words.
NAME_CAPITALS = 0.7
SAMPLED_VALUES, SAMPLED_CHARACTERS = 300, 500
# Scripts that are written without spaces, with about how many characters make a word: Chinese and
# Japanese; then Thai, Lao, Tibetan, Burmese and Khmer. One after a digit is a unit, as in dates.
_UNSPACED = {
    re.compile("(?<![0-9])[\u3040-\u30ff\u3400-\u9fff]"): 2,
    re.compile("[\u0e00-\u109f\u1780-\u17ff]"): 4,
}
# Besides whitespace, the Ethiopic word space and the zero-width space part words.
_TOKEN = re.compile(r"[^\s\u1361\u200b]+")
_LINK = re.compile(r"\A(\w+://|www\.)|[a-zA-Z0-9]@[a-zA-Z0-9-]+\.")


def holds_free_text(name: str, column: ValueCounts) -> bool:
    """As `is_free_text`, for a column whose blank cells are still among its values."""
    if column.is_categorical or column.n_distinct < MIN_DISTINCT:
        return False
    is_blank = pd.Series(column.values, dtype=object).isin(MISSING_TEXT).to_numpy()
    n_distinct = column.n_distinct - is_blank.sum()
    n_filled = column.n_filled - column.counts[is_blank].sum()
    return is_free_text(name, column.values[~is_blank], n_distinct, n_filled)


def is_free_text(name: str, values: np.ndarray, n_distinct: float, n_filled: int) -> bool:
    """Whether a column is free text, given all its distinct `values` or a sample of them."""
    if n_distinct < MIN_DISTINCT or n_distinct <= min(MAX_LEVELS, n_filled / LEVEL_ROWS):
        return False
    if not (texts := _sample(values)):
        return False
    words, n_unspaced = _find_words(texts)
    n_words = len(words) + n_unspaced
    mean_words = n_words / len(texts)
    if is_named_as_address(name):
        return mean_words >= PASSAGE_WORDS
    if mean_words >= SENTENCE_WORDS:
        return True
    if n_distinct < PHRASE_DISTINCT * n_filled or is_named_as_id(name) or is_named_as_code(name):
        return False
    if is_named_as_text(name):
        return mean_words >= TITLE_WORDS
    n_capitalised = sum(next(filter(str.isalpha, word)).isupper() for word in words)
    are_names = is_named_as_name(name) or n_capitalised > NAME_CAPITALS * n_words
    return mean_words >= PHRASE_WORDS and not are_names


def _find_words(texts: list[str]) -> tuple[list[str], float]:
    """The words that spaces set apart, and about how many the other scripts have."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", " ".join(texts)))
    joined, n_unspaced = " ".join(token for token in tokens if not _LINK.search(token)), 0.0
    for pattern, word_length in _UNSPACED.items():
        joined, n_characters = pattern.subn(" ", joined)
        n_unspaced += n_characters / word_length
    return list(filter(_is_word, joined.split())), n_unspaced


def _sample(values: np.ndarray) -> list[str]:
    """The starts of the strings with the lowest hashes, so that row order plays no part."""
    texts: Any = [value[:SAMPLED_CHARACTERS] for value in values if isinstance(value, str)]
    if len(texts) > SAMPLED_VALUES:
        encoded = np.array([text.encode(errors="replace") for text in texts], object)
        lowest = np.argpartition(pd.util.hash_array(encoded, categorize=False), SAMPLED_VALUES)
        texts = [texts[k] for k in lowest[:SAMPLED_VALUES]]
    return texts


def _is_word(token: str) -> bool:
    return any(map(str.isalpha, token)) and not any(map(str.isdigit, token))
