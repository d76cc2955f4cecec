"""The words of a text that speak for one class against another."""

import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.data.free_text.tokens import Tokens
from gpu_ensembles.estimators.robust import RobustClassifier
from gpu_ensembles.learners.linear.members import LinearModels, SparseFeatures


class TellingWords(NamedTuple):
    """Words, in lower case, with how far each moves the log odds. The strongest come first."""

    for_first: dict[str, float]
    for_second: dict[str, float]


def telling_words(
    model: RobustClassifier, X: Any, first: Any, second: Any, n_words: int = 5
) -> list[TellingWords]:
    """For each row of X, the words that speak for the class `first`, and those for `second`.

    They come from the linear model in the pool, so a model with no text column, or whose pool gave
    that model no weight, has none. For a training row, a rare word may only echo the row's label.

    Parameters
    ----------
    model : RobustClassifier
        A fitted model, such as `audit.model`.
    X : table of shape (n_rows, n_features)
        Rows in memory, as for `predict`.
    first, second : label or array of shape (n_rows,)
        The two classes, for all rows or for each: the given and the suggested label, say.
    n_words : int, default=5
        The most words, or pairs of words, to give for each class.
    """
    check_is_fitted(model)
    text, n_rows = model.encoder_.text, np.shape(X)[0]
    codes = [_class_codes(model.classes_, labels, n_rows) for labels in (first, second)]
    effects: list[dict[str, float]] = [{} for _ in range(n_rows)]
    if text is not None and (linear := _linear_model(model)) is not None:
        features, weights = linear
        tokens = list(map(Tokens.of, model.encoder_.read_texts(X, type(model).__name__)))
        rows = text.sparse_rows(tokens)
        terms, weights = rows.terms[:, features], weights[: len(features)]
        for row in range(n_rows):
            own = rows.counts[[row]]
            own_terms = terms[own.indices]
            used = np.unique(own_terms.indices)
            differences = weights[used, codes[0][row]] - weights[used, codes[1][row]]
            by_column = own.data * (own_terms[:, used] @ differences)
            for phrase, effect in _phrases(tokens, own.indices, by_column):
                effects[row][phrase] = effects[row].get(phrase, 0) + effect
    return [TellingWords(*(_strongest(each, s, n_words) for s in (1, -1))) for each in effects]


def _class_codes(classes: np.ndarray, labels: Any, n_rows: int) -> np.ndarray:
    labels = np.broadcast_to(np.asarray(labels, object), n_rows)
    if (codes := pd.Index(classes, dtype=object).get_indexer(labels)).min(initial=0) < 0:
        raise ValueError(f"{labels[codes.argmin()]!r} is not one of the model's classes.")
    return codes


def _linear_model(model: RobustClassifier) -> tuple[np.ndarray, np.ndarray] | None:
    """The sparse features that it reads, and its weights by feature and class."""
    for part in model.model_.pool.parts:
        if isinstance(part.transformer, SparseFeatures) and isinstance(part.members, LinearModels):
            return part.transformer.features, part.members.weights[0]
    return None


def _phrases(
    all_tokens: list[Tokens], columns: np.ndarray, effects: np.ndarray
) -> Iterator[tuple[str, float]]:
    """One row's words and their effects, from those of its `columns` of the sparse counts.

    Two words are shown as one phrase if they are Chinese characters, or if their pair has more
    effect than the weaker word, as in "not good". Punctuation is left out.
    """
    for tokens in all_tokens:
        n_words, n_columns = len(tokens.words), tokens.counts.shape[1]
        is_own = (columns >= 0) & (columns < n_columns)
        effect_of = dict(zip(columns[is_own].tolist(), effects[is_own].tolist(), strict=True))
        columns = columns - n_columns
        unused = {
            column: unicodedata.normalize("NFC", tokens.words[column])
            for column in effect_of
            if column < n_words and any(map(str.isalnum, tokens.words[column]))
        }
        pairs = [(c, *tokens.pairs[c - n_words].tolist()) for c in effect_of if c >= n_words]
        for pair, one, other in sorted(pairs, key=lambda each: -abs(effect_of[each[0]])):
            if not (effect_of[pair] and one != other and one in unused and other in unused):
                continue
            total = effect_of[pair] + effect_of[one] + effect_of[other]
            weaker = min(abs(effect_of[one]), abs(effect_of[other]))
            if _is_unspaced(unused[one]) and _is_unspaced(unused[other]):
                yield unused.pop(one) + unused.pop(other), total
            elif effect_of[pair] * np.sign(total) > weaker:
                yield f"{unused.pop(one)} {unused.pop(other)}", total
        yield from ((word, effect_of[column]) for column, word in unused.items())


def _is_unspaced(word: str) -> bool:
    return len(word) == 1 and unicodedata.name(word, "").startswith(("CJK", "HIRAGANA"))


def _strongest(effects: dict[str, float], sign: int, n_words: int) -> dict[str, float]:
    ranked = sorted(effects, key=lambda phrase: -sign * effects[phrase])[:n_words]
    return {phrase: sign * effects[phrase] for phrase in ranked if sign * effects[phrase] > 0}
