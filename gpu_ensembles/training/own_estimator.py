"""From a user's `estimator` to a learner."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_ensembles.data.columns import as_frame
from gpu_ensembles.learners import estimator_traits as traits
from gpu_ensembles.learners.cuml_counterparts import cuml_counterpart
from gpu_ensembles.learners.estimator_inputs import AsGiven, Numbers
from gpu_ensembles.learners.estimator_members import EstimatorLearner, EstimatorMembers, Member
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.subspaces import Subspaces
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import count_features


def estimator_learner(job: Job, estimator: Any, max_features: str | float | None = None) -> Learner:
    """Copies of any classifier, each on its own `max_features` of the table's columns."""
    data, n_columns = job.data, job.data.values.shape[1]
    if job.engine == "cuml" and not traits.is_from_cuml(estimator):
        estimator = cuml_counterpart(estimator)
    transformer: AsGiven | Numbers
    if job.dataset.labelled_X is not None and traits.reads_tables(estimator):
        transformer = _as_given(job)
        features, n_columns = transformer.read(job.dataset.labelled_X), transformer.n_outputs
    else:
        values = job.device.put(data.values)
        transformer = Numbers.fit(values, data.n_categories, traits.takes_missing(estimator))
        features = transformer.transform(job.device, values)
    subspaces = Subspaces(transformer.sources, count_features(max_features, n_columns))
    return EstimatorLearner(
        job.device, transformer, features, data.classes, estimator, subspaces, job.n_threads
    )


def _as_given(job: Job) -> AsGiven:
    frame = as_frame(job.dataset.labelled_X, "X")
    return AsGiven(job.dataset.encoder.n_inputs, None if frame is None else tuple(frame.columns))


@dataclass(frozen=True)
class _PredictsCodes:
    """Wraps a fitted classifier to predict positions in its `classes_`, as members do."""

    fitted: Any

    def predict_proba(self, X: Any) -> Any:
        return self.fitted.predict_proba(X)

    def predict(self, X: Any) -> Any:
        return np.asarray(self.predict_proba(X)).argmax(axis=1)


def fitted_ensemble(job: Job, fitted: Any) -> Ensemble:
    """A classifier that is fitted already, as an ensemble of one."""
    codes = {label: code for code, label in enumerate(job.data.classes)}
    if unseen := [label for label in fitted.classes_ if label not in codes]:
        raise ValueError(f"{fitted!r} has the class {unseen[0]}, which is not in y.")
    classes = np.array([codes[label] for label in fitted.classes_])
    member = Member(_PredictsCodes(fitted), classes, None, job.data.n_rows)
    return Ensemble(_as_given(job), EstimatorMembers((member,), len(codes), True, False))
