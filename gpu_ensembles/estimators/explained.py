"""The methods that explain an estimator's predictions."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.device.choice import count_threads
from gpu_ensembles.explain.background import check_quantiles, default_background, sample_background
from gpu_ensembles.explain.explainer import Explainer
from gpu_ensembles.explain.mixing import on_host
from gpu_ensembles.explain.shap_objects import cells_for_plots, import_shap
from gpu_ensembles.learners.estimator_inputs import AsGiven
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.training.parameters import check_choice, check_integer

MAX_PERMUTATIONS = 10_000


class ShapMixin:
    """For an `EnsembleClassifier` whose `_fit` sets `quantiles_`, from `column_quantiles`."""

    encoder_: TableEncoder
    quantiles_: np.ndarray

    def shap_values(
        self: Any,
        X: Any,
        background: Any = None,
        *,
        n_permutations: int = 1,
        raw_score: bool = False,
    ) -> np.ndarray:
        """Each column's contribution to each probability, as an array [row, column, class].

        `shap_base_values() + shap_values(X).sum(axis=1)` is `predict_proba(X)`. The columns are in
        their order at fit.

        Parameters
        ----------
        X : array or table of shape (n_rows, n_features)
            Rows in memory, as for `predict`.
        background : array or table, optional
            The rows that X is compared with, of which at most 100 are used. The default is 32 rows
            made from the quantiles of each training column.
        n_permutations : int, default=1
            Where the values are estimated, how many orders of the columns to try for each row of
            the background.
        raw_score : bool, default=False
            For `GradientBoostingClassifier`: explain the scores before the softmax. Two classes
            have one score, the log odds of the second.
        """
        n_permutations = check_integer("n_permutations", n_permutations, 1, MAX_PERMUTATIONS)
        explainer, table = self._explainer(background, raw_score), self._encode_table(X)
        return explainer.shap_values(table, n_permutations, count_threads(self.n_jobs))

    def shap_base_values(self, background: Any = None, *, raw_score: bool = False) -> np.ndarray:
        """Each class's mean probability over the background, from which the SHAP values count."""
        return self._explainer(background, raw_score).base_values()

    def shap_explanation(
        self: Any,
        X: Any,
        background: Any = None,
        *,
        n_permutations: int = 1,
        raw_score: bool = False,
    ) -> Any:
        """`shap_values` as a `shap.Explanation`, for `shap.plots`. Needs the `shap` extra."""
        shap = import_shap()
        values = self.shap_values(X, background, n_permutations=n_permutations, raw_score=raw_score)
        base_values = self.shap_base_values(background, raw_score=raw_score)
        return shap.Explanation(
            values,
            base_values=np.tile(base_values, (len(values), 1)),
            output_names=[str(label) for label in self.classes_[-len(base_values) :]],
            **cells_for_plots(X, self.encoder_, self._encode_table(X).values),
        )

    def _explainer(self: Any, background: Any, raw_score: bool) -> Explainer:
        check_is_fitted(self)
        check_choice("raw_score", raw_score, (True, False))
        if raw_score and not isinstance(self.model_, AdditiveModel):
            raise ValueError(f"{type(self).__name__} has no raw score; it has only probabilities.")
        if isinstance(getattr(self.model_, "transformer", None), AsGiven):
            raise TypeError(
                "The members read the table through their own pipeline, so its columns cannot be "
                "varied here. Pass the model's predict_proba to shap.Explainer."
            )
        if background is not None:
            rows = on_host(sample_background(self._encode_table(background)))
        elif hasattr(self, "quantiles_"):
            rows = default_background(self.encoder_, self.quantiles_)
        else:
            raise ValueError(
                "This model was saved by an earlier version, which kept no default background for "
                "SHAP values. Fit it again, or pass some training rows as background= in Python."
            )
        explainer = Explainer.of_scores if raw_score else Explainer.of_probabilities
        return explainer(self.model_, self.encoder_, rows)

    def _check_loaded(self) -> None:
        super()._check_loaded()  # type: ignore[misc]
        if hasattr(self, "quantiles_"):
            check_quantiles(self.quantiles_, self.encoder_)
