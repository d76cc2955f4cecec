"""The loop that grows members in rounds, each on a resample weighted by those before it."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from gpu_ensembles.data.limits import MAX_MEMBERS
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.members import Members, join
from gpu_ensembles.training.bagging import Bagger
from gpu_ensembles.training.emphasis import Emphasis, Exponentiator

# A tree's nodes for each row drawn, twice over while they are joined.
MEMBER_ROW_BYTES = 16


class Boosting:
    """Chains of members that advance in lockstep: a round grows one member for each, as a batch.

    Chains of one `stream` get the same random numbers, so they differ only by their weights.
    No row's data leaves the device between rounds.
    """

    def __init__(
        self,
        bagger: Bagger,
        emphasis: Emphasis,
        n_draws: int,
        streams: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> None:
        """Given `rows`, the sampler and the emphasis know only those of the learner's table."""
        self._bagger, self._emphasis, self._n_draws = bagger, emphasis, n_draws
        self._features, self._rows = bagger.learner.features, None
        if rows is not None:
            self._features = self._features[bagger.device.put(rows)]
            self._rows = bagger.device.put(rows.astype(np.uint64))
        self._exponentiate = Exponentiator(bagger.device)
        self.streams = np.zeros(1, np.int64) if streams is None else streams
        self.n_rounds = 0

    def weights(self) -> Array:
        """What the next round will draw by."""
        return self._exponentiate(self._emphasis.log_weights)

    def grow_round(self) -> Members:
        bagger, numbers = self._bagger, self.streams * MAX_MEMBERS + self.n_rounds
        row_keys = random_keys(bagger.seed, "rows", numbers)
        samples = bagger.sampler.resample(row_keys, self.weights(), self._n_draws)
        if self._rows is not None:
            samples = samples.renumbered(self._rows)
        members = bagger.learner.fit(samples, random_keys(bagger.seed, "members", numbers))
        self._emphasis.update(members.predictions(bagger.device, self._features))
        self.n_rounds += 1
        bagger.progress.advance(1)
        return members

    def gather(self, members: Iterator[Members]) -> Members:
        """All of them on the host. Few large copies take a fraction of the time of many small."""
        step, parts = self._bagger.device.batch_size(MEMBER_ROW_BYTES * self._n_draws), []
        while batch := list(islice(members, step)):
            parts.append(join(batch).on(Cpu()))
        return join(parts)
