"""Making weights count for unpruned trees whose rows are not drawn by weight."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.samples import CLASS_BITS, MAX_WEIGHT, Samples
from gpu_ensembles.device.arrays import module_of
from gpu_ensembles.learners.members import Learner, Members


def thinned(samples: Samples, keys: np.ndarray) -> Samples:
    """A row below its sample's mean weight stays with a chance in proportion to its weight.

    It then has the mean. So each row's expected weight is unchanged, and equal weights lose no row.
    """
    xp, words = module_of(samples.entries), samples.entries.view(np.int64)
    weights = words >> CLASS_BITS & MAX_WEIGHT
    means = np.diff(samples.sums_before(weights)) // np.diff(samples.offsets)
    floors = xp.asarray(means)[samples.owners()]
    randoms = (samples.randoms(keys) >> np.uint64(32)).astype(np.int64)
    raised = words + (xp.maximum(floors - weights, 0) << CLASS_BITS)
    return Samples(raised.view(np.uint64), samples.offsets).where(randoms * floors < weights << 32)


@dataclass
class ThinningLearner:
    """A full tree gives even the lightest row a leaf, so light rows must be seen less often."""

    inner: Learner

    def __post_init__(self) -> None:
        inner = self.inner
        self.transformer, self.features, self.n_classes = (
            inner.transformer,
            inner.features,
            inner.n_classes,
        )

    def working_bytes(self, n_rows: float) -> float:
        return self.inner.working_bytes(n_rows) + 64 * n_rows

    def fit(self, samples: Samples, keys: np.ndarray) -> Members:
        return self.inner.fit(thinned(samples, keys), keys)
