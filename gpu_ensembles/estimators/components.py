"""The bagged estimators that make up a heterogeneous ensemble."""

from dataclasses import dataclass
from typing import Any

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import row_weights
from gpu_ensembles.estimators.forest import SubsampledForestClassifier
from gpu_ensembles.estimators.mlp import MLPEnsembleClassifier
from gpu_ensembles.estimators.svm import SVMEnsembleClassifier
from gpu_ensembles.learners.estimator_traits import is_from_cuml
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.parameters import require_left_out_rows
from gpu_ensembles.training.subsampling import Plan

DEFAULT_NAMES: dict[type, str] = {
    SubsampledForestClassifier: "forest",
    SVMEnsembleClassifier: "svm",
    MLPEnsembleClassifier: "mlp",
}


def name_estimators(estimators: Any) -> dict[str, Any]:
    """The items of the `estimators` parameter, by their given or default names."""
    if estimators is None:
        estimators = [kind() for kind in DEFAULT_NAMES]
    if not isinstance(estimators, list | tuple) or not estimators:
        raise ValueError(f"estimators must be a list of one or more, not {estimators!r}.")
    named = {}
    for number, item in enumerate(estimators, 1):
        if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str):
            name, estimator = item
        else:
            name, estimator = DEFAULT_NAMES.get(type(item), "bagging"), item
            name += f"-{number}" * (name in named)
        if not hasattr(type(estimator), "_plan"):
            raise ValueError(
                f"estimators takes this library's bagged ensembles, not {estimator!r}. Any other "
                "classifier can join as SubsampledBaggingClassifier(classifier)."
            )
        if name in named:
            raise ValueError(f"Two of the estimators are named {name!r}.")
        named[name] = estimator
    return named


@dataclass(frozen=True)
class Component:
    """A bagged estimator read as a recipe: it gives a `Plan`, and is never fitted or changed."""

    name: str
    recipe: Any

    def __post_init__(self) -> None:
        recipe = self.recipe
        recipe._check_parameters()
        require_left_out_rows(f"The pool's {self.name!r}", recipe.sampling_rate, recipe.replace)

    def work(self, data: TrainingSet) -> float:
        """As `train` takes it. A cuML estimator needs a GPU whatever the table's size."""
        member = getattr(self.recipe, "estimator", None)
        needs_gpu = member is not None and is_from_cuml(member)
        return float("inf") if needs_gpu else self.recipe._work(data)

    def plan(self, job: Job) -> Plan:
        """All components take the job's seed, since a mixture uses each member number once."""
        data, recipe = job.data, self.recipe
        if recipe.class_weight is not None:
            weights = row_weights(data.weights, recipe.class_weight, data.classes, data.labels)
            job = job.with_data(weights=weights)
        if (member := getattr(recipe, "estimator", None)) is not None:
            job = job.for_estimator(member)
        return recipe._plan(job)
