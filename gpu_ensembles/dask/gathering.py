"""Growing trees on samples that are gathered from all the partitions of a table."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from dask.sizeof import sizeof

from gpu_ensembles.dask.partition import Partition
from gpu_ensembles.dask.poisson_bootstrap import PoissonSampler, TableWeights
from gpu_ensembles.dask.workers import Workers, on_own_device
from gpu_ensembles.data.samples import CLASS_BITS, Samples, offsets_of
from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.members import Members
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.training.bagging import Bagger, OutOfBag
from gpu_ensembles.training.sampling import Bags

# A batch's rows are held twice while they are joined, and threads may work on several batches.
BATCH_FRACTION, MAX_BATCH_BYTES = 1 / 16, 2**28
DRAW_CELLS = 2**22

# Dask goes by this in deciding what to spill to disk, and where to run a task.
sizeof.register(Trees, lambda trees: trees.nodes.nbytes + trees.probabilities.nbytes)


@dataclass(frozen=True)
class _Recipe:
    """A bagger without its table, which is small enough to go with any task."""

    learner: Any
    table_weights: TableWeights
    seed: int
    members_per_sample: int
    largest_class: int
    request: str

    def on(self, device: Device, partition: Partition, bins: np.ndarray) -> Bagger:
        learner = replace(self.learner, device=device, features=device.put(bins))
        sampler = PoissonSampler(device, partition, self.table_weights)
        return Bagger(
            device, sampler, learner, self.seed, members_per_sample=self.members_per_sample
        )


def _pick(
    partition: Partition, recipe: _Recipe, numbers: range, rate: float
) -> list[tuple[Any, Any]]:
    """This partition's bins and entries for each sample."""
    bagger, pieces = recipe.on(Cpu(), partition, partition.values), []
    for first in numbers:
        if first == numbers.start or first % recipe.members_per_sample == 0:
            samples = bagger.draw(range(first, first + 1), rate).samples
            pieces.append((partition.values[samples.rows()], samples.entries))
    return pieces


def _grow(recipe: _Recipe, numbers: range, *picked: list[tuple[Any, Any]]) -> Members:
    bins, entries, sizes = [], [], []
    for pieces in zip(*picked, strict=True):
        if not any(len(own) for _, own in pieces):
            # A small sample can come out empty. Its tree then votes for the largest class.
            entry = np.array([1 << CLASS_BITS | recipe.largest_class], np.uint64)
            pieces = ((np.zeros((1, pieces[0][0].shape[1]), np.uint8), entry),)
        bins += [own for own, _ in pieces]
        entries += [own for _, own in pieces]
        sizes.append(sum(len(own) for _, own in pieces))

    def work(device: Device) -> Members:
        samples = Samples(device.put(np.concatenate(entries)), offsets_of(np.array(sizes)))
        bagger = recipe.on(device, NO_ROWS, np.concatenate(bins))
        return bagger.fit(numbers, Bags(None, samples.stacked)).on(Cpu())

    return on_own_device(recipe.request, work)


def _vote_counts(
    partition: Partition, recipe: _Recipe, rate: float, batches: list[range], *grown: Members
) -> np.ndarray:
    def work(device: Device) -> np.ndarray:
        bagger = recipe.on(device, partition, partition.values)
        out_of_bag = OutOfBag(bagger)
        for numbers, members in zip(batches, grown, strict=True):
            for span in spans_of(len(numbers), 1 + DRAW_CELLS // len(partition.labels)):
                bags = bagger.draw(numbers[span], rate)
                out_of_bag.count(members.part(span.start, span.stop), bags)
        return out_of_bag.vote_counts()

    return on_own_device(recipe.request, work)


NO_ROWS = Partition(
    np.empty((0, 0)), np.empty(0, np.int32), np.empty(0, np.int64), None, None, None
)


@dataclass(frozen=True, kw_only=True)
class GatheringBagger(Bagger):
    """Its sampler and learner hold only a sample of the table, on which votes are counted.

    `bins` has a future of each binned partition, and `class_sizes` counts the whole table's rows.
    """

    workers: Workers
    bins: list[Any]
    class_sizes: np.ndarray
    _grown: dict[tuple[float, range], Any] = field(default_factory=dict)

    def _recipe(self) -> Any:
        learner = replace(cast(Any, self.learner), device=None, transformer=None, features=None)
        table_weights, sizes = (
            cast(PoissonSampler, self.sampler).table_weights,
            self.class_sizes,
        )
        settings = self.seed, self.members_per_sample, int(sizes.argmax())
        return self.workers.once(_Recipe(learner, table_weights, *settings, self.workers.request))

    def _gathered_batches(self, numbers: range, rate: float) -> list[range]:
        workers = self.workers
        n_rows = self.class_sizes.sum() * (1 - self.sampler.out_of_bag_fraction(rate))
        each = 2 * n_rows * (self.learner.transformer.n_outputs + 8) + self.learner.working_bytes(
            n_rows
        )
        if each > workers.memory_bytes:
            raise MemoryError(
                f"A tree at sampling_rate={rate:g} needs {each / 2**20:,.0f} MiB, but a worker has "
                f"{workers.memory_bytes / 2**20:,.0f} MiB. Lower the rate."
            )
        room = min(workers.memory_bytes * BATCH_FRACTION, MAX_BATCH_BYTES)
        size = min(max(1, int(room // max(each, 1))), -(-len(numbers) // workers.n_threads))
        return [numbers[span] for span in spans_of(len(numbers), max(size, 1))]

    def grow(
        self, numbers: range, rate: float, out_of_bag: OutOfBag | None
    ) -> Iterator[tuple[range, Members]]:
        client, recipe = self.workers.client, self._recipe()
        waiting = deque(self._gathered_batches(numbers, rate))
        running: deque[range] = deque()
        while waiting or running:
            # Asked for all at once, Dask would draw every sample before it grew the first tree.
            while waiting and len(running) <= self.workers.n_threads:
                running.append(batch := waiting.popleft())
                settings = {"recipe": recipe, "numbers": batch, "rate": rate}
                picked = client.map(_pick, self.bins, **settings, pure=False)
                self._grown[rate, batch] = client.submit(_grow, recipe, batch, *picked, pure=False)
                del picked
            members = self._grown[rate, batch := running.popleft()].result()
            if out_of_bag is not None:
                for span in spans_of(len(batch), 1 + DRAW_CELLS // self.sampler.n_rows):
                    bags = self.draw(batch[span], rate)
                    out_of_bag.count(members.part(span.start, span.stop), bags)
            yield batch, members

    def votes_by_partition(self, batches: list[range], rate: float) -> list[Any]:
        """Futures of the out-of-bag vote counts of each of `bins`."""
        arguments = self._recipe(), rate, batches, *(self._grown[rate, batch] for batch in batches)
        submit = self.workers.client.submit
        return [submit(_vote_counts, own, *arguments, pure=False) for own in self.bins]
