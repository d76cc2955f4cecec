"""Plots of the weights that boosting gives to the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from gpu_ensembles.analysis.display import (
    BLUE,
    ORANGE,
    Axes,
    Display,
    check_model,
    in_percent,
    thinned,
)
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.estimators.adaboost import AdaBoostClassifier
from gpu_ensembles.estimators.vote_boosting import MAX_SHAPE, VoteBoostingClassifier
from gpu_ensembles.training.parameters import check_positive


@dataclass(eq=False)
class EmphasisDisplay(Display):
    """Vote-boosting's weight against the vote fraction: the Beta(a, a) density for each shape a."""

    shapes: Sequence[float] = (0.25, 0.75, 1, 2.5, 10)

    @classmethod
    def from_estimator(cls, model: Any, *, ax: "Axes | None" = None) -> Self:
        """Plot the density for the `shape_` of a fitted `VoteBoostingClassifier`."""
        check_model(model, VoteBoostingClassifier)
        return cls([model.shape_]).plot(ax)

    def _draw(self, ax: Axes) -> None:
        # Below shape 1 the density is infinite at both ends, which smoothed votes never reach.
        fractions = np.linspace(0.01, 0.99, 197)
        for shape in self.shapes:
            density = stats.beta.pdf(fractions, check_positive("A shape", shape, MAX_SHAPE), shape)
            ax.plot(fractions, density, label=f"Shape {shape:g}")
        ax.set(xlabel="Votes for one of the two leading classes", ylabel="Weight", xlim=(0, 1))
        ax.set_ylim(bottom=0)
        in_percent(ax.xaxis)


@dataclass(eq=False)
class WeightRankDisplay(Display):
    """Each training row's rank by final weight, in vote-boosting against AdaBoost.

    Rank 1 has the lowest weight. `changed` is a mask of rows to mark as having wrong labels.
    """

    vote_boosting_ranks: np.ndarray
    adaboost_ranks: np.ndarray
    changed: np.ndarray | None = None

    @classmethod
    def from_estimators(
        cls, vote_boosting: Any, adaboost: Any, *, changed: Any = None, ax: "Axes | None" = None
    ) -> Self:
        """The two models must have been fitted on the same rows."""
        # Swapped models would otherwise be drawn under each other's names, with no error.
        check_model(vote_boosting, VoteBoostingClassifier)
        check_model(adaboost, AdaBoostClassifier)
        ours, theirs = (stats.rankdata(model.row_weights_) for model in (vote_boosting, adaboost))
        if len(ours) != len(theirs):
            raise ValueError(f"The models were fitted on {len(ours):,} and {len(theirs):,} rows.")
        if changed is not None:
            changed = to_host(changed)
            if changed.dtype != bool or changed.shape != ours.shape:
                raise ValueError(f"changed must be {len(ours):,} booleans, one for each row.")
        return cls(ours, theirs, changed).plot(ax)

    def _draw(self, ax: Axes) -> None:
        shown = thinned(len(self.adaboost_ranks))
        x, y = self.adaboost_ranks[shown], self.vote_boosting_ranks[shown]
        if self.changed is None:
            ax.scatter(x, y, 10, BLUE, alpha=0.6, linewidths=0)
        else:
            wrong = self.changed[shown]
            ax.scatter(x[~wrong], y[~wrong], 10, BLUE, alpha=0.6, linewidths=0, label="Right label")
            ax.scatter(x[wrong], y[wrong], 16, ORANGE, marker="x", lw=1, label="Wrong label")
        ax.set(xlabel="Rank by weight in AdaBoost", ylabel="Rank by weight in vote-boosting")
