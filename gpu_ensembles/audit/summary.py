"""The audit's result in words, shared by the printed summary, the JSON and the page."""

from typing import Any

import pandas as pd

from gpu_ensembles.audit.findings import Findings
from gpu_ensembles.audit.text import shortened
from gpu_ensembles.data.labelled_rows import describe_unlabelled
from gpu_ensembles.noise.known_noise import KnownNoise
from gpu_ensembles.tables.options import counted

MAX_NAMED, MAX_NAMED_SETS = 8, 3


def assumption(known: KnownNoise, n_reviewed: int) -> str:
    """What the range and the review plan rest on."""
    if n_reviewed:
        return (
            "The ranges are 95% intervals, and assume that the reviews are right and that every "
            "row that was checked is among them."
        )
    if known is None:
        return (
            "The table alone cannot tell wrong labels from hard rows: the low figures count only "
            "clear noise, and the high ones every label that the features speak against."
        )
    what = "rate" if isinstance(known, float) else "matrix"
    return f"These figures assume that the noise {what} you gave is right."


def caveat(is_unchecked: bool, is_weak: bool, timed_out: bool, in_sample: bool) -> str | None:
    """Why the estimate should not be relied on, if there is a reason."""
    if in_sample:
        return "The probabilities seem to come from a model trained on these labels"
    if timed_out and (is_unchecked or is_weak):
        return "Time ran out before the model could judge the labels"
    if is_unchecked:
        return "The features cannot judge these labels"
    return "The features say too little to judge these labels well" if is_weak else None


def named(names: list[Any]) -> str:
    more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
    return ", ".join(map(repr, names[:MAX_NAMED])) + more


def _named_sets(sets: pd.Series) -> str:
    """The first rows of the first sets, as in "rows 3, 17; rows 5, 9; and 4 more sets"."""
    numbers, parts = sets.unique(), []
    for number in numbers[:MAX_NAMED_SETS]:
        rows = sets.index[sets == number]
        more = f" and {len(rows) - MAX_NAMED:,} more" * (len(rows) > MAX_NAMED)
        parts.append(f"rows {', '.join(map(shortened, rows[:MAX_NAMED]))}{more}")
    if (n_more := len(numbers) - MAX_NAMED_SETS) > 0:
        parts.append(f"and {counted(n_more, 'more set')}")
    return "; ".join(parts)


def describe_leaks(columns: list[Any]) -> str:
    return f"The label can be read from {named(columns)}."


def warnings(findings: Findings, unchecked: list[Any], timed_out: bool) -> list[str]:
    lines = []
    if findings.id_columns:
        ids, outcome = named(findings.id_columns), " and left out" * bool(findings.ids_left_out)
        lines.append(
            f"Used as features, though they look like row IDs: {ids}. In a table sorted by label, "
            "an ID hides wrong labels."
            if findings.ids_left_out is False
            else f"Taken for row IDs{outcome}: {ids}."
        )
    if findings.leaking_columns:
        lines.append(
            f"{describe_leaks(findings.leaking_columns)} "
            "A column made from the label hides wrong labels: drop it and audit again."
        )
    if findings.in_sample:
        lines.append(
            "pred_probs agree with nearly every label, which hides the wrong ones. Use "
            'probabilities of unseen rows, as from cross_val_predict(method="predict_proba").'
        )
    if len(copies := findings.copies):
        lines.append(
            f"{len(copies):,} rows are copies or near-copies of others; each is judged "
            "without the rest of its set."
        )
    if len(conflicts := findings.conflicts):
        lines.append(
            f"{len(conflicts):,} rows have the same features as a row with another label: "
            f"{_named_sets(conflicts)}."
        )
    if findings.n_unlabelled:
        lines.append(f"{describe_unlabelled(findings.n_unlabelled)} Each has a suggested one.")
    if unchecked:
        lines.append(f"Not checked, being too rare or too like other classes: {named(unchecked)}.")
    if timed_out:
        lines.append("The time limit left some models untried; more time may change the result.")
    return lines
