"""The numbers behind the page's pictures, cut down to what a reader can take in."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit

MAX_BARS, MAX_IN_MATRIX = 200, 30
SHADES = 5  # as in page.css
# The strongest shade and the longest bar stand for at least this, so that clean labels look clean.
MIN_SCALE = 0.2
CURVE_POINTS, MAX_TICKS = 200, 5


def worst_classes(by_class: pd.DataFrame, count: int) -> pd.DataFrame:
    """Those with the most wrong labels, in their own order. By fraction, tiny classes would win."""
    expected = (by_class["rows"] * by_class["wrong"]).to_numpy()
    return by_class.iloc[np.sort(np.argsort(-expected, kind="stable")[:count])]


def class_bars(by_class: pd.DataFrame) -> pd.DataFrame:
    """Noisiest first. `length` is in percent of the space."""
    shown = worst_classes(by_class, MAX_BARS).sort_values("wrong", ascending=False, kind="stable")
    scale = max(shown["wrong"].max(), MIN_SCALE)
    return shown.assign(length=(100 * shown["wrong"] / scale).round(1), unchecked=~shown["checked"])


@dataclass(frozen=True)
class HeatMap:
    """`fractions[given, true]` runs as the bars do: each row is the rows given one label."""

    labels: list
    checked: list[bool]
    fractions: np.ndarray
    shades: np.ndarray  # from 0 to SHADES
    darkest: float  # the fraction that the last shade reaches


def heat_map(counts: np.ndarray, classes: pd.Index, by_class: pd.DataFrame) -> HeatMap:
    """`counts[true, given]` is the expected number of such rows."""
    shown = worst_classes(by_class, MAX_IN_MATRIX)
    places, checked = classes.get_indexer(shown.index), shown["checked"].to_numpy()
    fractions = (counts[np.ix_(places, places)] / counts[:, places].sum(axis=0)).T
    # The diagonal has its own colour: on one scale it would wash out the mistakes.
    mistakes = np.where(np.eye(len(places), dtype=bool), 0, fractions) * checked[:, None]
    darkest = max(mistakes.max(), MIN_SCALE / math.sqrt(len(classes) - 1))
    shades = np.where(mistakes < darkest / 20, 0, np.ceil(SHADES * (mistakes / darkest)))
    return HeatMap(shown.index.tolist(), checked.tolist(), fractions, shades.astype(int), darkest)


@dataclass(frozen=True)
class Curve:
    """Places are in percent of the plot, from its top left corner."""

    points: list[tuple[float, float]]
    ticks: list[tuple[float, str]]
    flagged: tuple[float, float] | None
    at_random: float  # where reviewing in a random order meets the right edge


def review_curve(audit: "LabelAudit", n_flagged: int) -> Curve:
    n_rows = audit.n_rows
    # With few wrong labels, a curve over all rows would be a wall at the left edge.
    end = min(n_rows, max(math.ceil(4 * audit.remaining_noise_rate * n_rows), 2 * n_flagged, 20))
    sizes = np.union1d(np.linspace(1, end, CURVE_POINTS).round().astype(int), [n_flagged or 1])
    found = audit.review_plan(sizes)["share_found"]
    places = {
        size: (round(100 * size / end, 2), round(100 * (1 - fraction), 2))
        for size, fraction in found.items()
    }
    power = 10 ** max(0, math.floor(math.log10(end / MAX_TICKS)))
    step = next(k * power for k in (1, 2, 5, 10) if k * power * MAX_TICKS > end)
    return Curve(
        [(0, 100), *places.values()],
        [(round(100 * size / end, 2), _brief(size, step)) for size in range(0, end + 1, step)],
        places.get(n_flagged),
        round(100 * (1 - end / n_rows), 2),
    )


def _brief(size: int, step: int) -> str:
    unit, letter = (10**6, "M") if step >= 10**6 else (1000, "k") if step >= 10**4 else (1, "")
    return f"{size // unit:,}{letter}" if size else "0"
