"""Everything that one call of `fit` works with."""

from dataclasses import dataclass
from typing import Any

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.training.bagging import Bagger
from gpu_ensembles.training.executor import Executor
from gpu_ensembles.training.progress import Progress
from gpu_ensembles.training.sampling import Sampler


@dataclass(frozen=True)
class Job:
    """`engine` is what will run: "native", "cuml" or "sklearn". `table` is X as it was given.

    `executor` is a Dask cluster's workers. With `shards` the table stays on them, and `data` is
    only a sample of it.
    """

    data: TrainingSet
    device: Device
    seed: int
    progress: Progress
    engine: str = "native"
    requested_engine: str = "auto"
    n_threads: int = 1
    table: Any = None
    executor: Executor | None = None
    shards: Any = None

    @property
    def n_rows(self) -> int:
        """Those of the whole table."""
        return self.data.n_rows if self.shards is None else self.shards.n_rows

    def sampler(self, replace: bool = True) -> Sampler:
        """Draws from all the rows, by their weights and groups."""
        if self.shards is not None:
            return self.shards.sampler(self.device, replace)
        return Sampler(self.device, self.data.labels, self.data.weights, self.data.groups, replace)

    def bagger(self, sampler: Sampler, learner: Learner, members_per_sample: int = 1) -> Bagger:
        parts = self.device, sampler, learner, self.seed, self.progress, members_per_sample
        if self.shards is None:
            return Bagger(*parts, self.executor)
        return self.shards.bagger(*parts)
