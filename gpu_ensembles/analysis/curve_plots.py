"""Plots of a result against one setting: the sampling rate, the size, or the noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_random_state

from gpu_ensembles.analysis.comparison import NOISE_RATES, check_rates, compare
from gpu_ensembles.analysis.display import BLUE, GREY, ORANGE, Axes, Display, in_percent
from gpu_ensembles.analysis.members import error_by_size
from gpu_ensembles.analysis.trials import MAX_SEED, LabelledTable
from gpu_ensembles.audit.labels import audit_labels
from gpu_ensembles.data.synthetic import Seed
from gpu_ensembles.estimators.cleansed import CleansedClassifier


@dataclass(eq=False)
class SamplingRateDisplay(Display):
    """Error against sampling rate. `errors` is indexed by it, with a column per noise rate."""

    errors: pd.DataFrame

    @classmethod
    def from_estimator(
        cls,
        ensemble: Any,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        rates: Sequence[float] = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0),
        ax: "Axes | None" = None,
        **options: Any,
    ) -> Self:
        """Cross-validate a bagged ensemble. `options`, such as `noise`, are `compare`'s."""
        clones = {rate: clone(ensemble).set_params(sampling_rate=rate) for rate in sorted(rates)}
        return cls(compare(clones, (X, y, groups), **options).errors_by_noise().T).plot(ax)

    def _draw(self, ax: Axes) -> None:
        rates = self.errors.index.tolist()
        for noise, errors in self.errors.items():
            ax.plot(rates, errors.to_numpy(), "o-", markersize=4, label=f"{100 * noise:g}% noise")
        ax.set(xscale="log", xlabel="Sampling rate", ylabel="Test error")
        ax.set_xticks(rates, [f"{rate:g}" for rate in rates])
        ax.set_xticks([], minor=True)
        in_percent(ax.yaxis)


@dataclass(eq=False)
class EnsembleSizeDisplay(Display):
    """Error against the number of members. Several models can share one `ax`."""

    errors: pd.Series
    name: str | None = None

    @classmethod
    def from_estimator(
        cls, model: Any, X: Any, y: Any, *, name: str | None = None, ax: "Axes | None" = None
    ) -> Self:
        """The arguments are those of `error_by_size`."""
        return cls(error_by_size(model, X, y), name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.plot(self.errors.index, self.errors.to_numpy(), label=self.name)
        ax.set(xscale="log", xlabel="Members", ylabel="Error")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        in_percent(ax.yaxis)


@dataclass(eq=False)
class FlaggedNoiseDisplay(Display):
    """The fraction of rows flagged, against the fraction whose labels were flipped.

    `shares` has a row for each noise rate. Its columns are the fractions of the table that were
    `injected`, `flagged`, and both (`found`).
    """

    shares: pd.DataFrame

    @classmethod
    def from_estimator(
        cls,
        cleanser: CleansedClassifier | None,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        noise: float | Sequence[float] = NOISE_RATES,
        random_state: Seed = 0,
        ax: "Axes | None" = None,
    ) -> Self:
        """Flip labels of y, and flag rows with a `CleansedClassifier`, or if None with an audit."""
        if not isinstance(cleanser, CleansedClassifier | None):
            raise TypeError(f"cleanser must be a CleansedClassifier or None, not {cleanser!r}.")
        table, shares = LabelledTable.read(X, y, groups), {}
        rows, seed = (
            np.arange(len(table.labels)),
            check_random_state(random_state).randint(MAX_SEED),
        )
        for rate in check_rates(noise):
            given = table.noisy_labels(rate, seed)
            if cleanser is None:
                audit = audit_labels(table.X, given, table.groups, random_state=seed)
                flagged = audit.table["flagged"]
            else:
                flagged = np.isin(rows, table.fit(cleanser, rows, given, seed).touched_rows_)
            changed = given != table.classes[table.labels]
            shares[rate] = [np.mean(mask) for mask in (changed, flagged, changed & flagged)]
        columns = ["injected", "flagged", "found"]
        return cls(pd.DataFrame.from_dict(shares, "index", columns=columns)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        injected = self.shares["injected"]
        ax.plot(injected, injected, "--", color=GREY, linewidth=1, label="Injected")
        ax.plot(injected, self.shares["flagged"], "o-", color=ORANGE, label="Flagged")
        ax.plot(injected, self.shares["found"], "s-", color=BLUE, label="Flagged and injected")
        ax.set(xlabel="Injected noise", ylabel="Rows")
        in_percent(ax.xaxis, ax.yaxis)
