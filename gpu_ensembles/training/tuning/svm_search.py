"""Searching the grid of C and gamma on a sample, scored on the rows that it leaves out."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import spans_of, to_host
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.svm.problems import Batch
from gpu_ensembles.learners.svm.table import SvmTable
from gpu_ensembles.training.executor import map_over
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.sampling import Sampler
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.subsampling import Subsampling
from gpu_ensembles.training.tuning.racing import Race

# A search is scored on those of about this many rows that its sample leaves out.
SEARCH_ROWS = 10_000
# At most this many searches run together, as far as memory allows.
MAX_SEARCHES = 32
# Once a fit takes this fraction of the iterations allowed, C rises only while the score does.
COSTLY_FRACTION = 0.25


class _SampleSearch:
    """One sample's search. For each gamma, C rises until it is too slow or clearly worse."""

    def __init__(self, scored: ScoredRows, places: np.ndarray, scoring: Scoring, n_gammas: int):
        self._places, self._identity = places, np.eye(len(scored.classes), dtype=np.uint32)
        self._race: Race[tuple[int, int]] = Race(scored.take(places), scoring, adjusted=True)
        self._leaders: dict[int, tuple[int, int]] = {}
        self.active = list(range(n_gammas)) if len(places) else []

    def enter(self, cell: tuple[int, int], predictions: np.ndarray, effort: float) -> None:
        """`effort` is the fraction of the allowed iterations that the solver took."""
        race, gamma = self._race, cell[1]
        race.enter(cell, self._identity[predictions[self._places]])
        leader = self._leaders.setdefault(gamma, cell)
        if race.scores[cell] > race.scores[leader]:
            leader = self._leaders[gamma] = cell
        is_costly = effort > COSTLY_FRACTION and leader != cell
        if effort >= 1 or is_costly or race.is_significantly_worse(cell, leader):
            self.active.remove(gamma)

    def winner(self) -> tuple[int, int] | None:
        """Ties go to the smaller C and then the smaller gamma. None if no row was left out."""
        return self._race.ranking(self._race.scores)[0] if self._race.scores else None


@dataclass(frozen=True)
class GridSearch:
    """`costs` and `gammas` ascend. A winner's C is multiplied by `cost_factor`."""

    table: SvmTable
    costs: np.ndarray
    gammas: np.ndarray
    scored: ScoredRows
    scoring: Scoring
    cost_factor: float = 1

    def on_fresh_samples(self, job: Job, sampling: Subsampling, n_searches: int) -> np.ndarray:
        """The winning (C, gamma) of each of several searches."""
        sampler, rate = sampling.sampler(job), sampling.search_rate(job.data)
        progress, executor = job.progress, job.dataset.executor
        progress.begin("Searching for C and gamma", n_searches)
        keys, winners = random_keys(job.seed, "searches", range(n_searches)), []
        step = self._count_together(sampler.expected_rows(rate), 4 * sampler.n_units)
        if executor is not None:
            step = min(step, max(map(len, executor.divide(n_searches))))
        batches, shared = np.split(keys, range(step, n_searches, step)), (self, sampler, rate)
        for found in map_over(executor, self.table.device, _search_fresh, shared, batches):
            winners.append(found)
            progress.advance(len(found))
        return np.concatenate(winners)

    def _count_together(self, n_rows: float, more_bytes: float = 0) -> int:
        table = self.table
        each = table.sample_bytes(n_rows) + len(self.gammas) * table.member_bytes(n_rows)
        return min(MAX_SEARCHES, table.device.chunk_rows(each + more_bytes))

    def best_settings(self, samples: Samples, batch: Batch, keys: np.ndarray) -> np.ndarray:
        """The winning (C, gamma) on each sample."""
        rows = np.arange(len(self.scored.labels)) if self.scored.rows is None else self.scored.rows
        drawn = np.split(to_host(samples.entries).view(np.int64) >> 32, samples.offsets[1:-1])
        step, cells = self._count_together(len(batch.rows) / len(batch)), []
        # With nothing to score on, the values nearest to scikit-learn's defaults.
        nearest = (
            int(abs(np.log(values / wanted)).argmin())
            for values, wanted in ((self.costs, 1), (self.gammas, self.table.typical_gamma()))
        )
        fallback = tuple(nearest)
        for span in spans_of(len(batch), step):
            left_out = (np.flatnonzero(~np.isin(rows, own)) for own in drawn[span])
            races = {
                owner: _SampleSearch(self.scored, places, self.scoring, len(self.gammas))
                for owner, places in enumerate(left_out, span.start)
            }
            self._run(races, batch, rows)
            cells += [race.winner() or fallback for race in races.values()]
        costs, gammas = np.transpose(cells)
        return np.column_stack([self.cost_factor * self.costs[costs], self.gammas[gammas]])

    def _run(self, races: dict[int, _SampleSearch], batch: Batch, rows: np.ndarray) -> None:
        table, device = self.table, self.table.device
        features = table.features[device.put(rows)]
        for cost_index, cost in enumerate(self.costs):
            candidates = [(owner, gamma) for owner, race in races.items() for gamma in race.active]
            if not candidates:
                return
            owners, gammas = np.transpose(candidates)
            settings = np.column_stack([np.full(len(owners), cost), self.gammas[gammas]])
            svms, efforts = table.fit(batch, owners, settings, searching=True)
            predictions = to_host(svms.predictions(device, features))
            for (owner, gamma), chosen, effort in zip(
                candidates, predictions, efforts, strict=True
            ):
                races[owner].enter((cost_index, gamma), chosen, effort)


def _search_fresh(shared: tuple[GridSearch, Sampler, float], keys: np.ndarray) -> np.ndarray:
    search, sampler, rate = shared
    samples = sampler.draw(keys, rate).samples
    return search.best_settings(samples, search.table.batch(samples, keys), keys)
