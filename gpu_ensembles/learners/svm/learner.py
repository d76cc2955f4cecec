"""The learner of SVMs.

table = SvmTable.build(device, data)
learners = [SvmLearner.at(table, [(C, table.typical_gamma())], soft=True) for C in (0.3, 3)]
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import numpy as np

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.learners.members import Transformer
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.learners.svm.problems import Batch
from gpu_ensembles.learners.svm.table import SvmTable

# Gives the (C, gamma) of each member, from the samples, their batch and the members' keys.
Choice: TypeAlias = Callable[[Samples, Batch, np.ndarray], np.ndarray]


@dataclass
class SvmLearner:
    table: SvmTable
    choose: Choice
    soft: bool = False
    transformer: Transformer = field(init=False)
    features: Array = field(init=False)
    n_classes: int = field(init=False)

    def __post_init__(self) -> None:
        self.transformer, self.features = self.table.transformer, self.table.features
        self.n_classes = self.table.n_classes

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
        return self.table.sample_bytes(n_rows)

    def fit(self, samples: Samples, keys: np.ndarray) -> Svms:
        batch = self.table.batch(samples, keys)
        settings = self.choose(samples, batch, keys)
        svms, _ = self.table.fit(batch, np.arange(len(batch)), settings)
        return replace(svms, soft=self.soft)
