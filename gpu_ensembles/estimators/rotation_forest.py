"""The rotation forest."""

from dataclasses import KW_ONLY

from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.learners.rotation import RotationLearner
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import check_integer
from gpu_ensembles.training.recipes import respecting_weights
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.subsampling import Plan, Subsampling
from gpu_ensembles.training.tree_options import TreeOptions


@declare_parameters
class RotationForestClassifier(EnsembleClassifier):
    """Unpruned trees, each on its own rotation of the features, with a majority vote.

    A tree splits the features into random groups, and keeps all the principal components of each,
    found on a 75% bootstrap sample. Features are standardised first; categories become indicators,
    and a missing number becomes the median and an indicator.

    Parameters
    ----------
    n_estimators : int, default=200
        The number of trees.
    group_size : int, default=3
        How many features are rotated together. The last group has the rest.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many components a split searches, as a count or a fraction of the table's columns.
    shared: max_depth, min_samples_leaf, sampling_rate, replace, class_weight, oob_score, scoring
    shared: device, engine, n_jobs, random_state, verbose

    Attributes
    ----------
    shared: sampling_rate_, sampling_rate_scores_, oob_score_, oob_decision_function_
    shared: classes_, device_, engine_
    """

    n_estimators: int = 200
    _: KW_ONLY
    group_size: int = 3
    max_features: str | float | None = None
    max_depth: int | None = None
    min_samples_leaf: int = 1
    sampling_rate: float | str = 1.0
    replace: bool = False
    class_weight: ClassWeight = None
    oob_score: bool = False
    scoring: Scoring = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("group_size", self.group_size, 1)

    def _plan(self, job: Job) -> Plan:
        transformer = Scaled.fit(job.device, job.data)
        features = transformer.transform(job.device, job.data.values)
        options = TreeOptions(self.max_features, self.max_depth, self.min_samples_leaf)
        trees = options.on_transformer(job, transformer, features, transformer.numbers.sources)
        rotated = RotationLearner(trees, min(int(self.group_size), transformer.n_outputs))
        return Subsampling.of(self).plan(job, respecting_weights(job, rotated, self.replace))

    def _fit(self, job: Job) -> None:
        self._set_fitted(self._plan(job).fit(self.oob_score, self.scoring))
