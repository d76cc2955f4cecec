"""From a table to predictions, given a fitted encoder and model."""

from typing import Any

import numpy as np

from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.arrays import Array, is_on_gpu, module_of, to_host
from gpu_ensembles.device.choice import Device, check_n_jobs, choose_device, count_threads
from gpu_ensembles.learners.linear.members import SparseFeatures
from gpu_ensembles.models.additive import TREE_WORK, AdditiveModel
from gpu_ensembles.models.corrected import CorrectedPool
from gpu_ensembles.models.ensemble import Ensemble, Model
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.models.vote_counts import leaders, vote_probabilities
from gpu_ensembles.models.voting import Summary, vote

# Walking a tree costs about this fraction of growing it, row for row.
PREDICTION_WORK = 0.1


class Predictor:
    """The half of an estimator that predicts.

    The `predict` command uses it alone, since importing scikit-learn takes longer than most files.
    """

    device: str
    n_jobs: int | None

    encoder_: TableEncoder
    classes_: np.ndarray
    n_features_in_: int
    model_: Model

    def predict(self, X: Any) -> Array:
        return self._labels_of(self._vote(X, leaders))

    def predict_proba(self, X: Any) -> Array:
        return self._vote(X, vote_probabilities)

    def _member_estimator(self) -> Any:
        """The user's own estimator, if the members are copies of one."""
        return getattr(self, "estimator", None)

    def _encode(self, X: Any) -> Array:
        """X as `model_` takes it."""
        table = self._encode_table(X)
        return self.model_.read(X, table)

    def _encode_table(self, X: Any) -> EncodedTable:
        return self.encoder_.encode(X, type(self).__name__, count_threads(self.n_jobs), self.device)

    def _prediction_work(self, n_rows: int) -> float:
        """Rows times members, by which "auto" judges whether a GPU would gain."""
        each = TREE_WORK if isinstance(self.model_, AdditiveModel) else 1
        return PREDICTION_WORK * n_rows * len(self.model_) * each

    def _prediction_device(self, values: Array) -> Device:
        # A user's estimator predicts where it will, so a GPU would have only the counting to do.
        is_ours = self._member_estimator() is None
        work = self._prediction_work(len(values)) if is_ours else 0
        return choose_device(self.device, self.n_jobs, values, work, may_fall_back=True)

    def _vote(
        self, X: Any, summarise: Summary, hard: bool = False, model: Model | None = None
    ) -> Array:
        """Apply `summarise` to the vote counts, in chunks of rows. CuPy if X is on a GPU."""
        values = self._encode(X)
        device = self._prediction_device(values)
        model = self.model_ if model is None else model
        return vote(model, device, values, summarise, hard, count_threads(self.n_jobs))

    def _labels_of(self, codes: Array) -> Array:
        if is_on_gpu(codes) and self.classes_.dtype.kind in "biuf":
            with codes.device:
                return module_of(codes).asarray(self.classes_)[codes]
        return self.classes_[to_host(codes)]

    def _check_loaded(self) -> None:
        """Raise ValueError if the state that came from a file is inconsistent."""
        check_n_jobs(self.n_jobs)
        model = self.model_
        if not isinstance(model, Ensemble | AdditiveModel | Pool | CorrectedPool):
            raise ValueError("its model is missing")
        if self.classes_.ndim != 1 or self.n_features_in_ != self.encoder_.n_inputs:
            raise ValueError("the classes or the columns have the wrong shape")
        model.check(self.encoder_.n_outputs, len(self.classes_))
        for part in model.pool.parts if isinstance(model, CorrectedPool) else ():
            if isinstance(part.transformer, SparseFeatures):
                part.transformer.check_sparse(self.encoder_)


def fitted_names(estimator: object) -> list[str]:
    return [name for name in vars(estimator) if name.endswith("_") and not name.startswith("_")]
