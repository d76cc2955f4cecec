"""Encodes all the text columns of a table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from gpu_ensembles.data.columns import Cells
from gpu_ensembles.data.free_text.sentences import embed
from gpu_ensembles.data.free_text.tokens import Tokens
from gpu_ensembles.data.free_text.vocabulary import Vocabulary
from gpu_ensembles.data.names import column_names
from gpu_ensembles.data.sparse.projection import Projection
from gpu_ensembles.data.sparse.rows import SparseRows


@dataclass(frozen=True)
class TextOptions:
    """The user's `text` and `text_model`, and the `device` on which that model runs."""

    columns: Any = "auto"
    model: str | os.PathLike[str] | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if not isinstance(self.model, str | os.PathLike | None) or self.model == "":
            raise ValueError(f"text_model must be a model's name or folder, not {self.model!r}.")
        if not (isinstance(self.columns, str | Integral) or np.iterable(self.columns)):
            raise ValueError(f'text must be "auto" or a list of columns, not {self.columns!r}.')

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """An estimator without such parameters guesses its text columns."""
        given = vars(estimator)
        return cls(given.get("text", "auto"), given.get("text_model"), estimator.device)

    @property
    def is_auto(self) -> bool:
        return isinstance(self.columns, str) and self.columns == "auto"

    @property
    def named(self) -> list[Any]:
        """The columns that the user says are text, as given."""
        if isinstance(self.columns, str | Integral):
            return [] if self.is_auto else [self.columns]
        return list(self.columns)

    def chosen(self, names: Sequence[str]) -> set[str]:
        """The same columns, among the table's `names`."""

        def name_of(column: Any) -> str:
            if (name := column_names([column])[0]) in names:
                return name
            is_position = isinstance(column, Integral) and not isinstance(column, bool)
            if is_position and 0 <= int(column) < len(names):
                return names[int(column)]
            raise ValueError(f"text names {column!r}, which is not a column of X.")

        return set(map(name_of, self.named))


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """Gives sparse rows of TF-IDF features, with a vocabulary for each column, and dense columns.

    The dense columns are `model_width` for each text from the sentence encoder `model`, if there
    is one, and then the projection of the sparse rows.
    """

    vocabularies: tuple[Vocabulary, ...]
    projection: Projection
    model: str = ""
    model_width: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.model_width < 2**16 or bool(self.model) != bool(self.model_width):
            raise ValueError("the text model has an impossible width")
        self.projection.check(self.n_features)

    @classmethod
    def fit(
        cls, texts: Sequence[Cells], options: TextOptions
    ) -> tuple[Self, list[np.ndarray], SparseRows]:
        """The encoder, and what `encode` gives for these texts."""
        model = "" if options.model is None else os.fspath(options.model)
        embeddings = [embed(model, cells, options.device) for cells in texts if model]
        tokens = [Tokens.of(cells) for cells in texts]
        vocabularies = tuple(map(Vocabulary.fit, tokens))
        rows = SparseRows.side_by_side(list(map(Vocabulary.transform, vocabularies, tokens)))
        projection = Projection.fit(rows)
        encoder = cls(vocabularies, projection, model, embeddings[0].shape[1] if model else 0)
        return encoder, [*embeddings, projection.transform(rows)], rows

    @property
    def n_features(self) -> int:
        """The number of columns of the sparse rows."""
        return sum(map(len, self.vocabularies))

    def encode(self, texts: Sequence[Cells], device: str) -> tuple[list[np.ndarray], SparseRows]:
        """The blocks of dense columns, and the sparse rows."""
        embeddings = [embed(self.model, cells, device) for cells in texts if self.model]
        if embeddings and (width := embeddings[0].shape[1]) != self.model_width:
            raise ValueError(
                f"The text model {self.model!r} gave {self.model_width} numbers for each text at "
                f"fit, but now gives {width}."
            )
        tokens = map(Tokens.of, texts)
        rows = SparseRows.side_by_side(list(map(Vocabulary.transform, self.vocabularies, tokens)))
        return [*embeddings, self.projection.transform(rows)], rows
