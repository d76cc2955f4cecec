"""Training all the networks of a batch together, by array code that NumPy and CuPy share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.products import map_products, spans_in_cache
from gpu_ensembles.learners.block_members import count_outputs
from gpu_ensembles.learners.members import Transformer
from gpu_ensembles.learners.mlp.descent import HISTORY, minimise
from gpu_ensembles.learners.mlp.loss import Loss
from gpu_ensembles.learners.mlp.networks import Networks

MAX_PASSES = 60
# A pass makes a hundred array calls, and at each the threads contend for the GIL. So it pays to
# give a thread more members than its cache holds.
TASK_BYTES = 2**24


class Setting(NamedTuple):
    """With no hidden units, a member is a logistic regression with C = 1 / alpha."""

    n_hidden: int
    alpha: float


@dataclass
class NetworkLearner:
    """Fits networks on float32 `features`, as from `Scaled`, in at most `max_passes` passes.

    A member's setting is `settings[turn_of(key) % len(settings)]`, which by default is random.
    """

    device: Device
    transformer: Transformer
    features: Array
    n_classes: int
    settings: Sequence[Setting]
    max_passes: int = MAX_PASSES
    turn_of: Callable[[np.ndarray], np.ndarray] = np.asarray

    def working_bytes(self, n_rows: float) -> float:
        return self._bytes(n_rows, max(setting.n_hidden for setting in self.settings))

    def _bytes(self, n_rows: float, n_hidden: int) -> float:
        n_inputs, n_outputs = self.features.shape[1] + 1, count_outputs(self.n_classes)
        n_parameters = (n_hidden + n_outputs) * n_inputs + n_outputs * n_hidden
        per_row = 2 * n_inputs + 2 * n_hidden + 3 * n_outputs + 10
        return 4 * (_padded(int(n_rows)) * per_row + (4 * HISTORY + 8) * n_parameters)

    def fit(self, samples: Samples, keys: np.ndarray) -> Networks:
        picks = self.turn_of(keys) % len(self.settings)
        return self.fit_each(samples, keys, [self.settings[pick] for pick in picks])

    def fit_each(self, samples: Samples, keys: np.ndarray, settings: Sequence[Setting]) -> Networks:
        """A member for each sample, with the setting in the same place."""
        shapes: dict[tuple[int, int], list[int]] = defaultdict(list)
        for member, size in enumerate(np.diff(samples.offsets).tolist()):
            shapes[_padded(size), settings[member].n_hidden].append(member)
        tasks = [
            (np.array(members[span]), *shape)
            for shape, members in shapes.items()
            for span in spans_in_cache(self.device, len(members), self._bytes(*shape), TASK_BYTES)
        ]
        alphas = np.array([setting.alpha for setting in settings], np.float64)

        def train(task: tuple[np.ndarray, int, int]) -> Networks:
            members = task[0]
            loss = Loss.on_samples(self.features, self.n_classes, samples, *task, alphas[members])
            start = self.device.put(self._initial_weights(keys[members], loss.n_hidden))
            first, second = loss.layers(minimise(loss, start, self.max_passes))
            return Networks(first, second, self.n_classes)

        seconds = sum(len(members) * self._bytes(*shape) for members, *shape in tasks) * 1e-10
        parts = map_products(self.device, train, tasks, seconds * self.max_passes)
        order = np.argsort(np.concatenate([members for members, *_ in tasks]))
        return Networks.concatenate(parts).take(order)

    def _initial_weights(self, keys: np.ndarray, n_hidden: int) -> np.ndarray:
        """Glorot's uniform weights into and out of the hidden units, and zero for the rest."""
        n_inputs, n_outputs = self.features.shape[1] + 1, count_outputs(self.n_classes)
        limits = np.repeat(
            [np.sqrt(6 / (n_inputs + n_hidden)), 0, np.sqrt(6 / (n_hidden + n_outputs))],
            [n_hidden * n_inputs, n_outputs * n_inputs, n_outputs * n_hidden],
        )
        if n_hidden == 0:
            return np.zeros((len(keys), len(limits)), np.float32)
        bits = np.stack([random_keys(key, "weights", range(len(limits))) for key in keys.tolist()])
        return (bits.view(np.int64) * (limits / 2.0**63)).astype(np.float32)


def _padded(n_rows: int) -> int:
    """A sample's padded length. It depends on no other sample, so batching changes no sum."""
    unit = max(32, 2 ** (n_rows.bit_length() - 3))
    return n_rows + -n_rows % unit
