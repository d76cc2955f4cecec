"""A plot of a heterogeneous ensemble's out-of-bag error over the mixtures of its sub-ensembles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpu_ensembles.analysis.display import BLUE, ORANGE, Axes, Display, check_model, in_percent
from gpu_ensembles.estimators.heterogeneous import HeterogeneousEnsembleClassifier

CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
# The offset of each corner's name, in points.
NAME_OFFSETS = ((0, -14), (0, -14), (0, 10))
ERROR = "Out-of-bag error"


@dataclass(eq=False)
class SimplexDisplay(Display):
    """Out-of-bag error by mixture: a triangle for three sub-ensembles, or a curve for two.

    `shares`, of shape (n_mixtures, n_parts), holds the fraction of the members that each
    sub-ensemble supplies. `chosen` is the index of the mixture that the model kept.
    """

    shares: np.ndarray
    errors: np.ndarray
    names: Sequence[str]
    chosen: int | None = None

    @classmethod
    def from_estimator(
        cls, pool: Any, *, parts: Sequence[str] | None = None, ax: "Axes | None" = None
    ) -> Self:
        """Plot the mixtures that a fitted `HeterogeneousEnsembleClassifier` tried.

        `parts` names two or three of its sub-ensembles, to show only the mixtures of those.
        """
        check_model(pool, HeterogeneousEnsembleClassifier)
        names = list(pool.composition_)
        parts = names if parts is None else list(parts)
        if not 2 <= len(parts) == len(set(parts) & set(names)) <= 3:
            raise ValueError(f"parts must name two or three of the pool's parts, {names}.")
        counts = pool.simplex_[:, [names.index(name) for name in parts]]
        shown = counts.sum(axis=1) == pool.simplex_.sum(axis=1)
        is_chosen = (pool.simplex_[shown] == list(pool.composition_.values())).all(axis=1)
        shares = counts[shown] / counts[shown].sum(axis=1, keepdims=True)
        chosen = int(is_chosen.argmax()) if is_chosen.any() else None
        return cls(shares, pool.simplex_errors_[shown], parts, chosen).plot(ax)

    def _draw(self, ax: Axes) -> None:
        points = self._draw_curve(ax) if len(self.names) == 2 else self._draw_triangle(ax)
        if self.chosen is not None:
            x, y = points[self.chosen]
            ax.plot(x, y, "*", color=ORANGE, markersize=15, markeredgecolor="white", label="Chosen")

    def _draw_curve(self, ax: Axes) -> np.ndarray:
        points = np.column_stack([self.shares[:, 0], self.errors])
        ax.plot(*points[np.argsort(points[:, 0])].T, color=BLUE)
        ax.set(xlabel=f"Members from {self.names[0]}; the rest, {self.names[1]}", ylabel=ERROR)
        in_percent(ax.xaxis, ax.yaxis)
        return points

    def _draw_triangle(self, ax: Axes) -> np.ndarray:
        points = self.shares @ CORNERS
        surface = ax.tricontourf(points[:, 0], points[:, 1], self.errors, 12, cmap="viridis_r")
        in_percent(ax.figure.colorbar(surface, ax=ax, shrink=0.8, label=ERROR).ax.yaxis)
        for name, corner, offset in zip(self.names, CORNERS, NAME_OFFSETS, strict=True):
            ax.annotate(name, corner, offset, textcoords="offset points", ha="center", va="center")
        ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.1, 1))
        ax.set_axis_off()
        return points
