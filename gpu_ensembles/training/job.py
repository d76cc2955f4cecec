"""The training core: choose where a fit runs, and hand it everything that it works with."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from gpu_ensembles.data.labelled_rows import labels_checked
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.choice import Device, count_threads
from gpu_ensembles.device.memory import within_memory
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.training.bagging import Bagger
from gpu_ensembles.training.dataset import Dataset
from gpu_ensembles.training.engines import choose_engine
from gpu_ensembles.training.progress import Progress
from gpu_ensembles.training.sampling import Sampler

Result = TypeVar("Result")


class RunOptions(Protocol):
    """The parameters that every estimator has."""

    device: str
    engine: str
    n_jobs: int | None
    random_state: Any
    verbose: bool | int | None


@dataclass(frozen=True)
class Job:
    """One attempt at a fit. `engine` is what will run: "native", "cuml" or "sklearn"."""

    dataset: Dataset
    device: Device
    seed: int
    progress: Progress
    engine: str = "native"
    requested_engine: str = "auto"
    n_threads: int = 1

    @property
    def data(self) -> TrainingSet:
        """The rows in this process, on which choices are made: the dataset's `sample`."""
        return self.dataset.sample

    def with_data(self, **changes: Any) -> Self:
        """The same job with other weights or classes."""
        dataset = copy.copy(self.dataset)
        dataset.sample = replace(self.data, **changes)
        return replace(self, dataset=dataset)

    def for_estimator(self, estimator: Any) -> Self:
        """The same job, with the engine that fits this estimator of the user's."""
        engine, _ = choose_engine(self.requested_engine, self.device.name, 1, None, 0, estimator)
        return replace(self, engine=engine)

    def sampler(self, replace: bool = True) -> Sampler:
        """A sampler of all the rows, by their weights and groups."""
        return self.dataset.sampler(self.device, replace)

    def bagger(
        self, sampler: Sampler, learner: Learner, members_per_sample: int = 1, **options: Any
    ) -> Bagger:
        shared = self.device, sampler, learner, self.seed, self.progress, members_per_sample
        return self.dataset.spread(Bagger(*shared, **options))


def train(
    fit: Callable[[Job], Result],
    dataset: Dataset,
    options: RunOptions,
    work: float,
    least_gpu_bytes: float = 0,
    estimator: Any = None,
) -> Result:
    """Run `fit` on the best device. If a GPU runs out of memory it runs again, at last on the CPU.

    `work` is rows times members, by which "auto" judges whether a GPU would gain. `estimator` is
    the user's own, if the members are copies of one.
    """
    seed = int(check_random_state(options.random_state).randint(2**63, dtype=np.int64))
    n_threads = count_threads(options.n_jobs)

    def run_on(request: str) -> Result:
        engine, device = choose_engine(
            options.engine, request, options.n_jobs, dataset.sample.values, work, estimator
        )

        def attempt(device: Device) -> Result:
            with Progress(options.verbose) as progress, labels_checked():
                return fit(Job(dataset, device, seed, progress, engine, options.engine, n_threads))

        on_cpu = partial(run_on, "cpu") if request == "auto" else None
        return within_memory(device, attempt, on_cpu, least_gpu_bytes)

    return run_on(dataset.device_request(options.device))
