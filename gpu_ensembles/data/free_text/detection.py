"""Tells free text from categories, names and codes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.data.names import is_named_as_id, is_named_as_name, is_named_as_text

MIN_DISTINCT = 20
# Sentences average this many words. They are categories only if they are few and each recurs often.
SENTENCE_WORDS, MAX_LEVELS, LEVEL_ROWS = 5, 1000, 10
# Phrases, such as titles, average this many words, and this fraction of the cells differ.
PHRASE_WORDS, PHRASE_DISTINCT = 2.5, 0.5
# Names have a capital at the start of over this fraction of their words.
NAME_CAPITALS = 0.7
SAMPLED_VALUES, SAMPLED_CHARACTERS = 300, 500
# Scripts that are written without spaces, with about how many characters make a word: Chinese and
# Japanese; then Thai, Lao, Tibetan, Burmese and Khmer.
_UNSPACED = {
    re.compile("[\u3040-\u30ff\u3400-\u9fff]"): 2,
    re.compile("[\u0e00-\u109f\u1780-\u17ff]"): 4,
}


def is_free_text(name: str, values: np.ndarray, n_distinct: float, n_filled: int) -> bool:
    """Whether a column is free text, given all its distinct `values` or a sample of them."""
    if n_distinct < MIN_DISTINCT or n_distinct <= min(MAX_LEVELS, n_filled / LEVEL_ROWS):
        return False
    if not (texts := _sample(values)):
        return False
    joined, n_words = " ".join(texts), 0.0
    for pattern, word_length in _UNSPACED.items():
        joined, n_characters = pattern.subn(" ", joined)
        n_words += n_characters / word_length
    words = [word for word in joined.split() if _is_word(word)]
    n_words += len(words)
    if n_words >= SENTENCE_WORDS * len(texts):
        return True
    if n_words < PHRASE_WORDS * len(texts) or n_distinct < PHRASE_DISTINCT * n_filled:
        return False
    if is_named_as_id(name):
        return False
    n_capitalised = sum(next(filter(str.isalpha, word)).isupper() for word in words)
    are_names = is_named_as_name(name) or n_capitalised > NAME_CAPITALS * n_words
    return is_named_as_text(name) or not are_names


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
