"""Making weights count for unpruned trees whose rows are not drawn by weight."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.samples import CLASS_BITS, MAX_WEIGHT, Samples
from gpu_ensembles.device.arrays import module_of
from gpu_ensembles.learners.members import Learner, LearnerWrapper, Members


def thinned(samples: Samples, keys: np.ndarray) -> Samples:
    """Keep a row of weight w with probability min(1, w / mean), and weight max(w, mean).

    Each row's expected weight is unchanged, and a sample of equal weights loses no row.
    """
    xp, words = module_of(samples.entries), samples.entries.view(np.int64)
    weights = words >> CLASS_BITS & MAX_WEIGHT
    means = np.diff(samples.sums_before(weights)) // np.diff(samples.offsets)
    floors = xp.asarray(means)[samples.owners()]
    randoms = (samples.randoms(keys) >> np.uint64(32)).astype(np.int64)
    raised = words + (xp.maximum(floors - weights, 0) << CLASS_BITS)
    return Samples(raised.view(np.uint64), samples.offsets).where(randoms * floors < weights << 32)


@dataclass
class ThinningLearner(LearnerWrapper):
    """Drops light rows at random, since an unpruned tree gives even the lightest row a leaf."""

    inner: Learner

    def working_bytes(self, n_rows: float) -> float:
        return self.inner.working_bytes(n_rows) + 64 * n_rows

    def fit(self, samples: Samples, keys: np.ndarray) -> Members:
        return self.inner.fit(thinned(samples, keys), keys)
