"""Plots of how a fitted model's votes are split. In each, `X=None` takes the out-of-bag votes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpu_ensembles.analysis.display import BLUE, GREY, ORANGE, Axes, Display, in_percent, thinned
from gpu_ensembles.analysis.votes import codes_of, margins, true_codes, vote_fractions_of
from gpu_ensembles.data.alignment import align, index_of
from gpu_ensembles.device.arrays import to_host

N_BINS = 20


@dataclass(eq=False)
class MarginDisplay(Display):
    """The cumulative distribution of the margins. Several models can share one `ax`."""

    margins: np.ndarray
    name: str | None = None

    @classmethod
    def from_estimator(
        cls, model: Any, X: Any, y: Any, *, name: str | None = None, ax: "Axes | None" = None
    ) -> Self:
        """The arguments are those of `margins`."""
        return cls(margins(model, X, y), name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        values, counts = np.unique(self.margins[~np.isnan(self.margins)], return_counts=True)
        cumulative = np.r_[0, counts.cumsum() / counts.sum(), 1]
        ax.step(np.r_[-1, values, 1], cumulative, where="post", label=self.name)
        ax.axvline(0, color=GREY, linewidth=0.5)
        ax.set(xlabel="Margin", ylabel="Rows with at most this margin")
        in_percent(ax.yaxis)


@dataclass(eq=False)
class VoteHistogramDisplay(Display):
    """Histograms of the predicted class's vote fraction, in right and in wrong predictions."""

    fractions: np.ndarray
    is_right: np.ndarray

    @classmethod
    def from_estimator(cls, model: Any, X: Any, y: Any, *, ax: "Axes | None" = None) -> Self:
        """The arguments are those of `margins`."""
        votes = vote_fractions_of(model, X)
        if X is None:
            predicted = votes.argmax(axis=1)
        else:
            # A model that averages probabilities can predict a class that lacks the most votes.
            predicted = codes_of(model.classes_, model.predict(X), len(votes))
        is_right = predicted == true_codes(model.classes_, y, len(votes), X)
        voted = ~np.isnan(votes[:, 0])
        return cls(votes[voted, predicted[voted]], is_right[voted]).plot(ax)

    def _draw(self, ax: Axes) -> None:
        edges = np.linspace(min(np.floor(10 * self.fractions.min()) / 10, 0.5), 1, N_BINS + 1)
        for name, rows, colour in ("Right", self.is_right, BLUE), ("Wrong", ~self.is_right, ORANGE):
            heights = np.histogram(self.fractions[rows].clip(max=1), edges)[0] / len(rows)
            label = f"{name} ({rows.mean():.1%})"
            ax.stairs(heights, edges, fill=True, alpha=0.6, color=colour, label=label)
        ax.set(xlabel="Votes for the predicted class", ylabel="Rows")
        in_percent(ax.xaxis, ax.yaxis)


@dataclass(eq=False)
class PosteriorDisplay(Display):
    """One class's true probability against its fraction of the votes, row by row and on average."""

    fractions: np.ndarray
    posterior: np.ndarray
    label: Any

    @classmethod
    def from_estimator(
        cls, model: Any, X: Any, posterior: Any, *, label: Any = None, ax: "Axes | None" = None
    ) -> Self:
        """`posterior` has a column for each of `classes_`. `label` is by default the last class."""
        votes, classes = vote_fractions_of(model, X), list(model.classes_)
        posterior = to_host(align(posterior, index_of(X), "posterior"))
        if posterior.shape != votes.shape:
            raise ValueError(f"posterior must have shape {votes.shape}, not {posterior.shape}.")
        if label is not None and label not in classes:
            raise ValueError(f"label must be one of {model.classes_}, not {label!r}.")
        column, voted = -1 if label is None else classes.index(label), ~np.isnan(votes[:, 0])
        return cls(votes[voted, column], posterior[voted, column], classes[column]).plot(ax)

    def _draw(self, ax: Axes) -> None:
        shown = thinned(len(self.fractions))
        ax.scatter(self.fractions[shown], self.posterior[shown], 6, BLUE, alpha=0.3, linewidths=0)
        bins = np.minimum(self.fractions * N_BINS, N_BINS - 1).astype(int)
        _, bins, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        means = (np.bincount(bins, values) / sizes for values in (self.fractions, self.posterior))
        ax.plot(*means, "o-", color=ORANGE, markersize=4, label="Mean")
        ax.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="Equal")
        ax.set(xlabel=f"Votes for class {self.label}", ylabel="True probability of that class")
        in_percent(ax.xaxis, ax.yaxis)
