"""From a user's `estimator` to a learner."""

from typing import Any

from sklearn.base import clone

from gpu_ensembles.data.columns import as_frame
from gpu_ensembles.estimators.base import Job
from gpu_ensembles.estimators.engines import cuml_counterpart
from gpu_ensembles.estimators.parameters import count_features
from gpu_ensembles.learners import estimator_traits as traits
from gpu_ensembles.learners.estimator_members import EstimatorLearner
from gpu_ensembles.learners.estimator_views import AsGiven, Numbers
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.subspaces import Subspaces


def estimator_learner(job: Job, estimator: Any, max_features: str | float | None = None) -> Learner:
    """Copies of any classifier, each on its own `max_features` of the table's columns."""
    data, n_columns = job.data, job.data.values.shape[1]
    if job.engine == "cuml" and not traits.is_from_cuml(estimator):
        estimator = cuml_counterpart(clone(estimator))
    view: AsGiven | Numbers
    if job.table is not None and traits.reads_tables(estimator):
        frame = as_frame(job.table, "X")
        view = AsGiven(n_columns, None if frame is None else tuple(frame.columns))
        features = view.read(job.table)
    else:
        values = job.device.put(data.values)
        view = Numbers.fit(values, data.n_categories, traits.takes_missing(estimator))
        features = view.transform(job.device, values)
    subspaces = Subspaces(view.sources, count_features(max_features, n_columns))
    return EstimatorLearner(
        job.device, view, features, data.classes, estimator, subspaces, job.n_threads
    )
