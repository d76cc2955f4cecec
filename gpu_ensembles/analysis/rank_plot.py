"""The critical-difference diagram."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpu_ensembles.analysis.display import BLUE, GREY, ORANGE, Axes, Display
from gpu_ensembles.analysis.significance import RankTest, friedman_test

# Heights are in lines of text, downward from the scale.
BAR_STEP = 0.4
# The width left for the names on either side, as a fraction of the scale's length.
NAME_ROOM = 0.5


@dataclass(eq=False)
class CriticalDifferenceDisplay(Display):
    """Mean ranks on a scale. A bar joins methods that Nemenyi's test does not tell apart."""

    test: RankTest

    @classmethod
    def from_errors(cls, errors: Any, *, alpha: float = 0.05, ax: "Axes | None" = None) -> Self:
        """`errors` has a row for each table and a column for each method."""
        return cls(friedman_test(errors, alpha)).plot(ax)

    @property
    def cliques(self) -> list[list[Any]]:
        """The longest runs of two or more methods within the critical difference."""
        ranks = self.test.mean_ranks
        ends = np.searchsorted(ranks, ranks + self.test.critical_difference, side="right")
        is_new = np.diff(ends, prepend=0) > 0
        runs = (ranks.index[first : ends[first]].tolist() for first in np.flatnonzero(is_new))
        return [run for run in runs if len(run) > 1]

    def _draw(self, ax: Axes) -> None:
        ranks, cliques, n_methods = self.test.mean_ranks, self.cliques, len(self.test.mean_ranks)
        for number, clique in enumerate(cliques, 1):
            ends = ranks[clique[0]], ranks[clique[-1]]
            ax.plot(ends, [BAR_STEP * number] * 2, color=BLUE, linewidth=4, zorder=3)

        top, margin = BAR_STEP * len(cliques) + 0.8, 0.04 * n_methods
        for place, (name, rank) in enumerate(ranks.items()):
            is_left = place < n_methods / 2
            x = 1 - margin if is_left else n_methods + margin
            y = top + (place if is_left else n_methods - 1 - place)
            ax.plot([rank, rank, x], [0, y, y], color=GREY, linewidth=1)
            ax.text(x, y, f" {name} ({rank:.2f}) ", ha="right" if is_left else "left", va="center")

        bottom, difference = top + (n_methods + 1) // 2, self.test.critical_difference
        # On very few tables the difference is longer than the scale.
        ax.plot([1, min(1 + difference, n_methods)], [bottom] * 2, "|-", color=ORANGE)
        caption = f"Critical difference {difference:.2f}; Friedman p = {self.test.p_value:.2g}"
        ax.text(1, bottom + 0.25, caption, va="top", fontsize="small")

        room = margin + NAME_ROOM * (n_methods - 1)
        ax.set(xlim=(1 - room, n_methods + room), ylim=(bottom + 1, 0), yticks=[])
        ax.set_xticks(range(1, n_methods + 1))
        ax.set_xlabel(f"Mean rank on {self.test.n_tables} tables")
        ax.xaxis.tick_top()
        ax.xaxis.set_label_position("top")
        ax.spines[["left", "right", "bottom"]].set_visible(False)
        ax.spines["top"].set_bounds(1, n_methods)
