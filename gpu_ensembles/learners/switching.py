"""Class switching: each member trains on labels of which some are changed at random."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.samples import Samples, class_of, pack_entry, row_of, weight_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import below, random_bits, random_keys
from gpu_ensembles.device.kernels import at, signed, twin
from gpu_ensembles.learners.members import Learner, LearnerWrapper, Members


@dataclass
class SwitchingLearner(LearnerWrapper):
    """Changes each label, with probability `rate`, to another of the sorted `present` classes."""

    device: Device
    inner: Learner
    present: np.ndarray
    rate: float

    def working_bytes(self, n_rows: float) -> float:
        return self.inner.working_bytes(n_rows) + 8 * n_rows

    def fit(self, samples: Samples, keys: np.ndarray) -> Members:
        return self.inner.fit(self.switched(samples, keys), keys)

    def switched(self, samples: Samples, keys: np.ndarray) -> Samples:
        device, entries = self.device, samples.entries.copy()
        # The inner learner hashes the members' own keys, and must not meet the same numbers.
        own_keys = random_keys(0, "switch", keys.view(np.int64))
        inputs = map(device.put, (own_keys, samples.offsets, self.present))
        arguments = *inputs, len(self.present), round(self.rate * 2**32), entries
        device.run(switch_labels, len(samples), int(np.diff(samples.offsets).max()), *arguments)
        return Samples(entries, samples.offsets)


@twin(cell_nanoseconds=3)
def switch_labels(
    first_member: int,
    end_member: int,
    max_entries: int,
    keys: np.ndarray,
    offsets: np.ndarray,
    present: np.ndarray,
    n_present: int,
    chance: int,
    entries: np.ndarray,
) -> None:
    for member in range(first_member, end_member):
        for index in range(offsets[member], offsets[member + 1]):
            entry = entries[index]
            bits, label = random_bits(keys[member], row_of(entry)), class_of(entry)
            # A draw among all but the last class, which stands in for the row's own.
            other = present[below(bits << at(32), n_present - 1)]
            other = present[n_present - 1] if other == label else other
            label = other if signed(bits >> at(32)) < chance else label
            entries[index] = pack_entry(row_of(entry), weight_of(entry), label)
