"""The learner of SVMs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.learners.members import LearnerWrapper
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.learners.svm.problems import Batch
from gpu_ensembles.learners.svm.table import SvmTable

# Gives the (C, gamma) of each member, from the samples, their batch and the members' keys.
ChooseSettings: TypeAlias = Callable[[Samples, Batch, np.ndarray], np.ndarray]


@dataclass
class SvmLearner(LearnerWrapper):
    """Fits SVMs on the table `inner`, with the settings that `choose` gives."""

    inner: SvmTable
    choose: ChooseSettings
    soft: bool = False

    @classmethod
    def at(
        cls,
        table: SvmTable,
        settings: Sequence[tuple[float, float]] | np.ndarray,
        soft: bool = False,
    ) -> Self:
        """Each member takes one of these (C, gamma) at random."""
        pairs = np.array(settings, np.float64).reshape(-1, 2)
        return cls(table, lambda samples, batch, keys: pairs[keys % np.uint64(len(pairs))], soft)

    def working_bytes(self, n_rows: float) -> float:
        return self.inner.sample_bytes(n_rows)

    def fit(self, samples: Samples, keys: np.ndarray) -> Svms:
        batch = self.inner.batch(samples, keys)
        settings = self.choose(samples, batch, keys)
        svms, _ = self.inner.fit(batch, np.arange(len(batch)), settings)
        return replace(svms, soft=self.soft)
