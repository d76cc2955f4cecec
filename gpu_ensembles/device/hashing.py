"""Random numbers as a hash of a key and a position.

No stream is shared, so results do not depend on the device, the threads or the batches.
`prelude.cuh` has the same two functions for the GPU.
"""

import numpy as np

from gpu_ensembles.device.intrinsics import high_product
from gpu_ensembles.device.kernels import compiled, inlined, signed


@inlined
def random_bits(key: np.uint64, position: int) -> np.uint64:
    """Output number `position` of the SplitMix64 generator started at `key`."""
    bits = np.uint64(key) + (np.uint64(position) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def below(bits: np.uint64, limit: int) -> int:
    """Map random bits evenly onto 0 .. limit - 1."""
    return signed(high_product(bits, np.uint64(limit)))


@compiled
def _hash_each(key: np.uint64, positions: np.ndarray) -> np.ndarray:
    keys = np.empty(len(positions), np.uint64)
    for index in range(len(positions)):
        keys[index] = random_bits(key, positions[index])
    return keys


def random_keys(seed: int, purpose: str, positions: range | np.ndarray) -> np.ndarray:
    """One key for each position. Keys for different purposes, of up to 8 letters, are unrelated."""
    key = _hash_each(np.uint64(seed), np.frombuffer(bytearray(purpose.encode().ljust(8)), "<i8"))[0]
    if isinstance(positions, range):
        positions = np.arange(positions.start, positions.stop)
    return _hash_each(key, positions.astype(np.int64, copy=False))
