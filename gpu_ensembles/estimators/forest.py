"""A random forest on subsamples."""

from dataclasses import KW_ONLY, field

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.estimators.base import EnsembleClassifier
from gpu_ensembles.estimators.declaration import ClassWeight, Seed, declare_parameters
from gpu_ensembles.estimators.explained import ShapMixin
from gpu_ensembles.explain.background import column_quantiles
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import count_features
from gpu_ensembles.training.recipes import respecting_weights
from gpu_ensembles.training.scoring import Scoring
from gpu_ensembles.training.subsampling import Plan, Subsampling
from gpu_ensembles.training.tree_options import TreeOptions, importances, least_gpu_bytes

# cuML pays a fixed cost for each fit, which the trees of one sample share. But wrong labels are
# outvoted by samples, not by trees: 300 trees on 150 samples lost 0.2 points of accuracy.
MIN_SAMPLES = 300
MAX_TREES_PER_SAMPLE = 4


@declare_parameters
class SubsampledForestClassifier(ShapMixin, EnsembleClassifier):
    """Unpruned random trees, each on a subsample of the rows, with a majority vote.

    Below a rate of ln 2 most trees never see a given wrong label, and outvote those that do.

    Parameters
    ----------
    n_estimators : int, default=300
        The number of trees.
    shared: sampling_rate, replace
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many columns a tree searches at each split: a count, a fraction, or None for all.
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold in each column that a split searches.
    shared: max_depth, min_samples_leaf, class_weight, oob_score, scoring, device, engine, n_jobs
    shared: random_state, verbose

    Attributes
    ----------
    shared: sampling_rate_, sampling_rate_scores_, feature_importances_, oob_score_
    shared: oob_decision_function_, classes_, device_, engine_
    """

    n_estimators: int = 300
    _: KW_ONLY
    sampling_rate: float | str = "auto"
    replace: bool = True
    max_features: str | float | None = "sqrt"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_leaf: int = 1
    class_weight: ClassWeight = None
    oob_score: bool = False
    scoring: Scoring = None
    device: str = "auto"
    engine: str = "auto"
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    model_: Ensemble = field(init=False)
    _fits_partitions = True

    def _least_gpu_bytes(self, data: TrainingSet) -> float:
        rate = 1 if self.sampling_rate == "auto" else float(self.sampling_rate)
        return least_gpu_bytes(data, rate)

    def _plan(self, job: Job) -> Plan:
        tree = TreeOptions(self.max_features, self.max_depth, self.min_samples_leaf, self.splitter)
        per_sample = self._members_per_sample(job)
        learner = respecting_weights(job, tree.learner(job, per_sample), self.replace)
        return Subsampling.of(self).plan(job, learner, members_per_sample=per_sample)

    def _members_per_sample(self, job: Job) -> int:
        n_columns = job.data.values.shape[1]
        # Trees that search every column would come out the same on one sample.
        if job.engine != "cuml" or count_features(self.max_features, n_columns) == n_columns:
            return 1
        return min(max(1, int(self.n_estimators) // MIN_SAMPLES), MAX_TREES_PER_SAMPLE)

    def _fit(self, job: Job) -> None:
        self._set_fitted(self._plan(job).fit(self.oob_score, self.scoring))
        by_output = importances(self.model_, self.encoder_.n_outputs)
        self.feature_importances_ = self.encoder_.sum_by_input(by_output)
        self.quantiles_ = column_quantiles(job.data)
