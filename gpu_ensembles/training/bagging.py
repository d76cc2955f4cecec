"""The loop that grows members independently, a batch at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpu_ensembles.device.arrays import spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.members import Learner, Members, join
from gpu_ensembles.training.executor import Executor
from gpu_ensembles.training.progress import Progress
from gpu_ensembles.training.sampling import Bags, Sampler


@dataclass(frozen=True)
class Bagger:
    """Draws samples and fits members on them. All the `Bagging`s of one fit share one.

    The learner gives `members_per_sample` members in a row for each sample. All of them are out
    of bag on the same rows. Where settings differ by member, `learner_for` gives the learner for
    the members with the given numbers.
    """

    device: Device
    sampler: Sampler
    learner: Learner
    seed: int
    progress: Progress = field(default_factory=Progress)
    members_per_sample: int = 1
    executor: Executor | None = None
    learner_for: Callable[[np.ndarray], Learner] | None = field(default=None, kw_only=True)

    def batches(self, numbers: range, rate: float) -> Iterator[range]:
        draw_bytes = 4 * self.sampler.n_units * (2 * self.members_per_sample - 1)
        working_bytes = self.learner.working_bytes(self.sampler.expected_rows(rate))
        size = self.device.batch_size(draw_bytes + working_bytes) * self.members_per_sample
        return (numbers[span] for span in spans_of(len(numbers), size))

    def _samples_of(self, numbers: range) -> range:
        each = self.members_per_sample
        return range(numbers.start // each, -(-numbers.stop // each))

    def draw(self, numbers: range, rate: float) -> Bags:
        """The samples that these members are grown on, with a row of draws for each member."""
        samples = self._samples_of(numbers)
        bags = self.sampler.draw(random_keys(self.seed, "rows", samples), rate)
        if self.members_per_sample == 1:
            return bags
        owners = np.array(numbers) // self.members_per_sample - samples.start
        return replace(bags, draws=bags.draws[self.device.put(owners)])

    def fit(self, numbers: range, bags: Bags) -> Members:
        keys = random_keys(self.seed, "members", self._samples_of(numbers))
        first = numbers.start % self.members_per_sample
        learner = self.learner_for(np.array(numbers)) if self.learner_for else self.learner
        return learner.fit(bags.samples, keys).part(first, first + len(numbers))

    def grow(
        self, numbers: range, rate: float, out_of_bag: "OutOfBag | None"
    ) -> Iterator[tuple[range, Members]]:
        """These members on the host, a batch at a time, with their votes counted."""
        if self.executor is None:
            yield from self._grow_here(numbers, rate, out_of_bag)
            return
        runs = [numbers[run.start : run.stop] for run in self.executor.divide(len(numbers))]
        task = self, rate, out_of_bag is not None, out_of_bag and out_of_bag.given_rows
        for batches, vote_counts in self.executor.map(self.device, _grow_on_worker, task, runs):
            if out_of_bag is not None:
                out_of_bag.add(vote_counts)
            yield from batches

    def _grow_here(
        self, numbers: range, rate: float, out_of_bag: "OutOfBag | None"
    ) -> Iterator[tuple[range, Members]]:
        """A batch leaves a GPU while the next one grows."""
        leaving: Future[tuple[range, Members]] | None = None
        with ThreadPoolExecutor(1) as pool:
            for batch in self.batches(numbers, rate):
                members = self.fit(batch, bags := self.draw(batch, rate))
                if out_of_bag is not None:
                    out_of_bag.count(members, bags)
                if leaving is not None:
                    yield leaving.result()
                    leaving = None
                # Where members grow one at a time, there is no memory to spare for the last one.
                if (
                    isinstance(self.device, Gpu)
                    and len(batch) > self.members_per_sample
                    and batch.stop < numbers.stop
                ):
                    leaving = self.device.submit(pool, _on_host, batch, members)
                else:
                    yield _on_host(batch, members)
                del bags, members


def _on_host(numbers: range, members: Members) -> tuple[range, Members]:
    return numbers, members.on(Cpu())


def _grow_on_worker(task: tuple[Any, ...], numbers: range) -> tuple[list[Any], Any]:
    bagger, rate, counts_votes, rows = task
    out_of_bag = OutOfBag(bagger, rows) if counts_votes else None
    return list(bagger.grow(numbers, rate, out_of_bag)), out_of_bag and out_of_bag.vote_counts()


class OutOfBag:
    """The votes on some training rows (by default all) of the members that never saw them."""

    def __init__(self, bagger: Bagger, rows: np.ndarray | None = None) -> None:
        self._device, features = bagger.device, bagger.learner.features
        self.given_rows = rows
        self.rows = np.arange(len(features), dtype=np.int32) if rows is None else rows
        on_device = self._device.put(self.rows)
        self._features = features if rows is None else features[on_device]
        self._units = bagger.sampler.units_of(on_device)
        self._vote_counts = self._device.xp.zeros(
            (len(self.rows), bagger.learner.n_classes), np.uint32
        )

    def count(self, members: Members, bags: Bags) -> None:
        members.add_votes(self._device, self._features, self._vote_counts, bags.draws, self._units)

    def add(self, vote_counts: np.ndarray) -> None:
        self._vote_counts += self._device.put(vote_counts)

    def vote_counts(self) -> np.ndarray:
        return to_host(self._vote_counts)


class Bagging:
    """An ensemble at one sampling rate, which can be grown further.

    Member k depends only on the seed, k and the rate, however the growth is divided up.
    """

    def __init__(self, bagger: Bagger, rate: float, out_of_bag: OutOfBag | None = None) -> None:
        self.bagger, self.rate, self.out_of_bag = bagger, rate, out_of_bag
        self._batches: list[tuple[range, Members]] = []

    def __len__(self) -> int:
        return self._batches[-1][0].stop if self._batches else 0

    def grow_to(self, n_members: int) -> None:
        for batch in self.bagger.grow(range(len(self), n_members), self.rate, self.out_of_bag):
            self._batches.append(batch)
            self.bagger.progress.advance(len(batch[0]))

    @property
    def batches(self) -> list[range]:
        """The members' numbers, in the batches in which they were grown."""
        return [numbers for numbers, _ in self._batches]

    def votes_on(self, rows: np.ndarray | None) -> np.ndarray:
        """The out-of-bag vote counts of these ascending rows (None means all)."""
        counted, n_rows = self.out_of_bag, len(self.bagger.learner.features)
        if rows is None and counted is not None and len(counted.rows) == n_rows:
            return counted.vote_counts()
        return self.count(OutOfBag(self.bagger, rows), range(len(self))).vote_counts()

    def count_on(self, out_of_bag: OutOfBag) -> None:
        """Count votes on these rows from now on, starting with the members grown so far."""
        self.out_of_bag = self.count(out_of_bag, range(len(self)))

    def count(self, out_of_bag: OutOfBag, numbers: range) -> OutOfBag:
        """Add the votes of these members, which are grown already, by redrawing their samples."""
        for grown, members in self._batches:
            wanted = range(max(grown.start, numbers.start), min(grown.stop, numbers.stop))
            # The worker that grew a batch may have had more memory, so it is divided again.
            for batch in self.bagger.batches(wanted, self.rate):
                own = members.part(batch.start - grown.start, batch.stop - grown.start)
                out_of_bag.count(own, self.bagger.draw(batch, self.rate))
        return out_of_bag

    def members(self) -> Members:
        return join([members for _, members in self._batches])
