"""Predictions after each round of boosting."""

from collections.abc import Iterator
from typing import Any

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.models.voting import Summary, vote_in_stages


class StagedPredictionMixin:
    """For an `EnsembleClassifier` whose `model_` was grown in rounds."""

    def _vote_in_stages(self: Any, X: Any, summarise: Summary) -> Iterator[Array]:
        values = self._encode(X)
        yield from vote_in_stages(self.model_, self._prediction_device(values), values, summarise)

    def staged_predict(self: Any, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        for codes in self._vote_in_stages(X, lambda vote_counts: vote_counts.argmax(axis=1)):
            yield self._labels_of(codes)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Each class's fraction of the votes after each round."""
        return self._vote_in_stages(X, vote_probabilities)
