"""The evidence on one row, and the same in words."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import pandas as pd

from gpu_ensembles.audit.text import brief, percent, shortened

LISTS = "neighbors", "for_suggested", "for_given", "words_for_suggested", "words_for_given"


class SimilarRow(NamedTuple):
    """`label` is as given or reviewed, and `flagged` says that the audit doubts it too.

    `proximity` is the fraction of the trees in which the two rows share a leaf.
    """

    row: Any
    label: Any
    flagged: bool
    proximity: float


class TellingColumn(NamedTuple):
    """A row's `value`, and for each of the two classes its usual value in that column.

    The fractions are of the class's rows that have a value like this row's.
    """

    column: str
    value: Any
    usual_suggested: Any
    usual_given: Any
    fraction_suggested: float
    fraction_given: float


class TellingWord(NamedTuple):
    """A word in a row's text, and the fraction of each of the two classes' rows that have it."""

    column: str
    word: str
    fraction_suggested: float
    fraction_given: float


class Explanation(NamedTuple):
    """`suggested` is the likeliest label other than `given`, whether or not the row is flagged.

    For a row without a label, `given` is the second likeliest class. `similar_positions` are the
    places of `neighbors` in the whole table.
    """

    given: Any = None
    suggested: Any = None
    neighbors: Sequence[SimilarRow] = ()
    for_suggested: Sequence[TellingColumn] = ()
    for_given: Sequence[TellingColumn] = ()
    words_for_suggested: Sequence[TellingWord] = ()
    words_for_given: Sequence[TellingWord] = ()
    similar_positions: Sequence[int] = ()

    def similar_rows(self) -> str:
        return "; ".join(
            f"row {each.row}: {shortened(each.label)}{' (flagged)' * each.flagged}"
            for each in self.neighbors
        )

    def telling_columns(self) -> str:
        given, suggested = shortened(self.given), shortened(self.suggested)
        words = [
            f"{column} has {', '.join(repr(shortened(each.word)) for each in own)} "
            f"(commoner for {suggested} than for {given})"
            for column, own in groupby(self.words_for_suggested, attrgetter("column"))
        ]
        values = [
            f"{each.column} = {brief(each.value)} "
            f"(like {percent(each.fraction_suggested)} of {suggested}, "
            f"usually {brief(each.usual_suggested)}, "
            f"and {percent(each.fraction_given)} of {given}, usually {brief(each.usual_given)})"
            for each in self.for_suggested
        ]
        return "; ".join(words + values)


def as_table(explanations: list[Explanation], index: pd.Index) -> pd.DataFrame:
    columns: dict[str, list[Any]] = {
        "similar_rows": [each.similar_rows() for each in explanations],
        "telling_columns": [each.telling_columns() for each in explanations],
        "compared": [(each.suggested, each.given) for each in explanations],
    }
    for name in LISTS:
        columns[name] = [list(getattr(each, name)) for each in explanations]
    table = pd.DataFrame({name: pd.Series(own, dtype=object) for name, own in columns.items()})
    return table.astype({"similar_rows": str, "telling_columns": str}).set_axis(index)
