"""The rows to review, with their cells and the evidence: as many as keep the page small."""

import json
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from gpu_ensembles.audit.explain.explanation import Explanation, TellingColumn, TellingWord
from gpu_ensembles.audit.lookup import aligned, fetch, find_rows, names_of_columns, read_cells
from gpu_ensembles.audit.ranking import most_suspect
from gpu_ensembles.audit.report.identity import digest, table_digest
from gpu_ensembles.audit.report.sorting import value_ranks
from gpu_ensembles.audit.text import brief, cell_text, percent, shortened
from gpu_ensembles.data.labels import read_vector
from gpu_ensembles.training.dataset import RowLabels

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit

# The most suspect rows that are listed beside the next round. Those just under the threshold show
# what the flags leave out.
MAX_SUSPECTS, RUNNERS_UP = 1000, 25
# The list has the first columns, and a row's own view has them all.
LISTED_COLUMNS, MAX_COLUMNS = 40, 3000
# The rest of the page is under 1.2 MB however long the labels are.
MAX_BYTES, MAX_LABEL_BYTES = 3_600_000, 300_000
ROW_MARKUP, CELL_MARKUP = 250, 40
MAX_CELLS, MAX_SIMILAR_CELLS, COMPARED_ROWS = 300_000, 150_000, 3
# A cell is cut to fit its part of ROW_LENGTH characters, within these bounds.
ROW_LENGTH, MIN_CELL_LENGTH, MAX_CELL_LENGTH = 200_000, 60, 10_000


def as_json(data: Any) -> Markup:
    """For a script element, which no text in it can close."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))


def _size(data: Any) -> int:
    return len(as_json(data).encode(errors="replace"))


@dataclass(frozen=True)
class Listing:
    """`data` is what the script reads. Its `rows` have the next round first, then by `p_wrong`.

    Labels are named by their codes, since shortened ones may coincide. The `n_top` most suspect of
    the rows not yet reviewed are all listed.
    """

    data: dict[str, Any]
    n_columns: int  # those not shown included
    n_top: int
    n_next_wanted: int
    has_repeated_names: bool

    @property
    def next_round(self) -> list[dict[str, Any]]:
        return [row for row in self.data["rows"] if row["next"]]


class UserCells:
    """The `rows` argument of `to_html`, read as text."""

    def __init__(self, audit: "LabelAudit", table: Any) -> None:
        self._rows, self._has_index = audit._evidence.rows, audit._evidence.has_index
        self._tables = self._rows.split(table, "rows")
        self.all_names = () if table is None else names_of_columns(self._rows, self._tables, "rows")
        self.names = self.all_names[:MAX_COLUMNS]

    def read(self, positions: Any) -> list[list[str]]:
        if not (self.names and len(positions)):
            return [[] for _ in positions]
        read = partial(read_cells, range(len(self.names)), self._has_index, "rows")
        length = int(np.clip(ROW_LENGTH // len(self.names), MIN_CELL_LENGTH, MAX_CELL_LENGTH))
        cells = fetch(self._rows, positions, read, self._tables)
        return [[cell_text(value, length) for value in row] for row in cells]


def list_rows(
    audit: "LabelAudit", n_flagged: int, table: Any, row_checks: Any, next_rows: int
) -> Listing:
    """`n_flagged` counts the flagged rows that have not been reviewed."""
    evidence, cells, tables = audit._evidence, UserCells(audit, table), audit._numbered()
    max_rows = MAX_CELLS // max(len(cells.names), MAX_CELLS // (2 * MAX_SUSPECTS))
    n_suspects = min(n_flagged + RUNNERS_UP, MAX_SUSPECTS)
    following = evidence.next_to_review(tables, min(next_rows, max_rows))
    top = most_suspect(tables, n_suspects, unreviewed=True)
    chosen = pd.concat([following.assign(next=True), top.assign(next=False)])
    chosen = chosen.drop_duplicates("position")[:max_rows]

    labels = [str(label) for label in evidence.reviews.classes]
    columns = [shortened(name) for name in cells.names]
    rows = _describe(audit, chosen, cells, row_checks) if len(chosen) else []
    # With very many long labels, the page offers only those of its rows. Any can still be typed.
    offered = dict(enumerate(labels)) if _size(labels) <= MAX_LABEL_BYTES else {}
    room = MAX_BYTES - _size([offered, columns])
    for k, row in enumerate(rows):
        codes = {row["given"], row["suggested"], *(each["label"] for each in row["similar"])}
        added = {code: labels[code] for code in sorted(codes) if code not in offered}
        room -= _size([row, added]) + _markup_size(row, labels)
        if room < 0:
            rows = rows[:k]
            break
        offered |= added

    listed = [[row["cells"][j] for row in rows] for j in range(len(columns[:LISTED_COLUMNS]))]
    data = {
        "table": table_digest(audit),
        "labels": offered,
        "columns": columns,
        "ranks": value_ranks([[row["name"] for row in rows], *listed]),
        "nReviewed": evidence.reviews.n_reviewed,
        "hasChecks": row_checks is not None,
        "rows": rows,
        "similarCells": _similar_cells(rows, cells, room),
    }
    is_listed = top["position"].isin([row["position"] for row in rows])
    return Listing(
        data,
        len(cells.all_names),
        int(is_listed.cummin().sum()),
        next_rows if len(following) == min(next_rows, max_rows) else len(following),
        not find_rows(evidence.rows, chosen.index).index.is_unique,
    )


def _describe(
    audit: "LabelAudit", chosen: pd.DataFrame, cells: UserCells, row_checks: Any
) -> list[dict[str, Any]]:
    evidence, positions = audit._evidence, chosen["position"].to_numpy()
    codes = evidence.labels_at(audit._numbered(), positions)[["compared", "rival"]].to_numpy()
    checks = [""] * len(chosen)
    if row_checks is not None:
        read = partial(_read_checks, evidence.has_index)
        checks = fetch(
            evidence.rows, positions, read, evidence.rows.split(row_checks, "row_checks")
        )
    explainer = audit._explainer
    explanations = explainer.explain(positions) if explainer else [Explanation()] * len(chosen)
    code_of = {label: code for code, label in enumerate(evidence.reviews.classes)}
    shown = _shown_columns(audit, cells)

    def telling(columns: Any) -> list[dict[str, Any]]:
        return [_telling(each, shown[each.column]) for each in columns if each.column in shown]

    def quoted(words: Any) -> list[dict[str, Any]]:
        return [_word(each, shown[each.column]) for each in words if each.column in shown]

    parts = chosen.itertuples(), codes.tolist(), cells.read(positions), checks, explanations
    return [
        {
            "name": str(row.Index),
            "position": row.position,
            "digest": digest(given, own, check),
            "check": check,
            "given": given,
            "suggested": suggested,
            "p": round(row.p_wrong, 5),
            "chance": percent(row.p_wrong),
            "flagged": row.flagged,
            "next": row.next,
            "cells": own,
            "similar": [
                {
                    "name": shortened(each.row),
                    "label": code_of[each.label],
                    "flagged": each.flagged,
                    "position": position,
                }
                for each, position in zip(why.neighbors, why.similar_positions, strict=True)
            ],
            "forSuggested": telling(why.for_suggested),
            "forGiven": telling(why.for_given),
            "wordsForSuggested": quoted(why.words_for_suggested),
            "wordsForGiven": quoted(why.words_for_given),
        }
        for row, (given, suggested), own, check, why in zip(*parts, strict=True)
    ]


def _read_checks(has_index: bool, rows: RowLabels, places: np.ndarray, checks: Any) -> np.ndarray:
    checks = aligned(rows, checks, has_index, "row_checks")
    codes, values = read_vector(checks, len(rows.codes), "row_checks", True).factorize()
    return np.array(["" if code < 0 else str(values[code]) for code in codes[places]], object)


def _shown_columns(audit: "LabelAudit", cells: UserCells) -> dict[str, int]:
    """The page's column for each of X's. Evidence never shows a column that `rows` withholds."""
    names, features = cells.all_names, audit._features
    if features and not features.encoder.has_names and len(features.column_names) == len(names):
        names = features.column_names
    return {name: j for j, name in enumerate(names[:MAX_COLUMNS])}


def _telling(column: TellingColumn, place: int) -> dict[str, Any]:
    return {
        "column": place,
        "value": brief(column.value),
        "usual": [brief(column.usual_suggested), brief(column.usual_given)],
        "fractions": [round(column.fraction_suggested, 3), round(column.fraction_given, 3)],
    }


def _word(word: TellingWord, place: int) -> dict[str, Any]:
    fractions = [round(word.fraction_suggested, 4), round(word.fraction_given, 4)]
    return {"column": place, "word": word.word, "fractions": fractions}


def _markup_size(row: dict[str, Any], labels: list[str]) -> int:
    """A bound on the bytes of a row's line in the list."""
    names = row["name"], labels[row["given"]], labels[row["suggested"]]
    texts = [*map(shortened, names), *map(cell_text, row["cells"][:LISTED_COLUMNS])]
    return (
        ROW_MARKUP + CELL_MARKUP * len(texts) + len(escape("".join(texts)).encode(errors="replace"))
    )


def _similar_cells(rows: list[dict[str, Any]], cells: UserCells, room: int) -> dict[int, list[str]]:
    """The cells of the rows that are shown beside each listed one, while there is room."""
    listed = {row["position"] for row in rows}
    wanted = (each["position"] for row in rows for each in row["similar"][:COMPARED_ROWS])
    positions = [position for position in dict.fromkeys(wanted) if position not in listed]
    positions = positions[: MAX_SIMILAR_CELLS // max(len(cells.names), 1)]
    kept = {}
    for position, own in zip(positions, cells.read(positions), strict=True):
        if own and (room := room - _size({position: own})) >= 0:
            kept[position] = own
    return kept
