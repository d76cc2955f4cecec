"""The native tree learner, on either device."""

from dataclasses import dataclass, field

import numpy as np

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.learners.members import Transformer
from gpu_ensembles.learners.trees.grow_cpu import grow_on_cpu
from gpu_ensembles.learners.trees.grow_gpu import grow_on_gpu, histogram_budget
from gpu_ensembles.learners.trees.rules import GrowthRules
from gpu_ensembles.learners.trees.trees import Trees

# For each row of a sample: its entry, and on a GPU a second buffer, records, sums and nodes.
CPU_ROW_BYTES, GPU_ROW_BYTES = 16, 88


@dataclass
class NativeTreeLearner:
    device: Device
    transformer: Transformer
    features: Array
    n_classes: int
    rules: GrowthRules
    _histogram_bytes: int = field(default=0, init=False)

    def working_bytes(self, n_rows: float) -> float:
        row_bytes = GPU_ROW_BYTES if isinstance(self.device, Gpu) else CPU_ROW_BYTES
        # At worst every second row ends in a mixed leaf, which has a weight for each class.
        return n_rows * (row_bytes + 3 * self.n_classes)

    def fit(self, samples: Samples, keys: np.ndarray) -> Trees:
        if isinstance(self.device, Gpu):
            # Boosting fits once a round, which is too often to ask the driver for its free memory.
            budget = self._histogram_bytes = self._histogram_bytes or histogram_budget(self.device)
            return grow_on_gpu(self.device, self.features, samples, keys, self.rules, budget)
        return grow_on_cpu(self.device, self.features, samples, keys, self.rules)
