"""Fitting scikit-learn's and cuML's estimators on the samples of a batch."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import sklearn

from gpu_ensembles.data.samples import CLASS_BITS, MAX_WEIGHT, Samples
from gpu_ensembles.device.arrays import Array, module_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.device.hashing import random_keys

Result = TypeVar("Result")

# Up to this mean, weights are taken as counts of draws. Beyond it they are fixed-point scales, of
# which only the ratios mean anything.
MAX_MEAN_COUNT = 8
# A nominal cost, chosen so that `Cpu.map` uses its threads for two or more members.
SECONDS_PER_MEMBER = 0.01
# Warnings about what is routine on a small sample, which every member would repeat.
ROUTINE_WARNINGS = (
    "The number of unique classes is greater than 50%",
    "Found unknown categories",
    "(?s).*originated from a newer Treelite version",
)


@dataclass(frozen=True)
class Sample:
    """One member's rows. `labels` index `classes`, the host array of the classes that occur."""

    rows: Array
    weights: Array | None
    labels: Array
    classes: np.ndarray

    @classmethod
    def unpack(cls, entries: Array, key: np.uint64, weighted: bool) -> Self:
        """For a learner that is not `weighted`, rows are repeated in proportion to their weight."""
        xp, words = module_of(entries), entries.view(np.int64)
        weights = words >> CLASS_BITS & MAX_WEIGHT
        total = int(weights.sum())
        size = total if total <= MAX_MEAN_COUNT * len(words) else len(words)
        if total == len(words):
            weights = None
        elif weighted:
            weights = weights * (size / total)
        else:
            # Systematic resampling, which repeats a row exactly as often as it was drawn.
            marks = (xp.arange(size, dtype=np.int64) * total + int(key) % total) // size
            words, weights = words[xp.searchsorted(xp.cumsum(weights), marks, side="right")], None
        labels = (words & (2**CLASS_BITS - 1)).astype(np.int32)
        occurs = xp.bincount(labels) > 0
        ranks = (xp.cumsum(occurs) - 1).astype(np.int32)
        return cls(words >> 32, weights, ranks[labels], np.flatnonzero(to_host(occurs)))


def entries_of(samples: Samples, member: int) -> Array:
    return samples.entries[int(samples.offsets[member]) : int(samples.offsets[member + 1])]


def most_rows(samples: Samples, weighted: bool) -> int:
    """A bound on the rows that `Sample.unpack` gives for any of the samples."""
    sizes = np.diff(samples.offsets)
    if not weighted:
        weights = samples.entries.view(np.int64) >> CLASS_BITS & MAX_WEIGHT
        sizes = np.minimum(np.diff(samples.sums_before(weights)), MAX_MEAN_COUNT * sizes)
    return int(sizes.max())


def seeds_of(key: np.uint64, count: int) -> list[int]:
    """Seeds within the 31 bits that every library takes."""
    return (random_keys(int(key), "seeds", range(count)) >> np.uint64(33)).tolist()


def map_members(
    device: Device, n_threads: int, function: Callable[[int], Result], n_members: int
) -> list[Result]:
    """`function` of each member's number, on host threads that have `device` as their own."""
    settings = sklearn.get_config()

    def call(member: int) -> Result:
        # scikit-learn's settings and CUDA's current device both belong to a thread.
        with sklearn.config_context(**settings):
            if isinstance(device, Cpu):
                return function(member)
            with Gpu(device.index):
                return function(member)

    seconds = SECONDS_PER_MEMBER * (n_members - 1)
    with warnings.catch_warnings():
        for message in ROUTINE_WARNINGS:
            warnings.filterwarnings("ignore", message, UserWarning)
        if isinstance(device, Gpu):
            # Other threads' streams do not wait for the one that drew the samples.
            device.xp.cuda.Device(device.index).synchronize()
        elif n_threads == device.n_threads:
            return device.map(call, range(n_members), seconds)
        with Cpu(n_threads) as host:
            return host.map(call, range(n_members), seconds)
