"""The kernels of boosting against plain float64 references, and against each other."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.learners.trees.gradient import splits_cpu
from gpu_ensembles.learners.trees.gradient.chains import Chain, Chains, TiledTable, TreeRules
from gpu_ensembles.learners.trees.gradient.flattening import flatten
from gpu_ensembles.learners.trees.nodes import LEAF
from tests.devices import assert_same_arrays

HELD_OUT = 1


class Problem:
    def __init__(self, n_classes, n_rows=700, n_columns=4, n_bins=64, seed=0, noise=0.2):
        rng = np.random.RandomState(seed)
        self.bins = rng.randint(n_bins, size=(n_rows, n_columns)).astype(np.uint8)
        signal = self.bins[:, :2].sum(axis=1) / n_bins + 0.3 * rng.randn(n_rows)
        self.labels = (signal * n_classes / 2).astype(int) % n_classes
        self.weights, self.folds = rng.randint(4, size=n_rows) * 1.0, rng.randint(4, size=n_rows)
        self.weights[0] = 1
        self.matrix = (1 - noise) * np.eye(n_classes) + noise * rng.dirichlet(
            [1] * n_classes, n_classes
        )
        self.intercepts = rng.randn(1 if n_classes == 2 else n_classes).astype(np.float32) / 4
        self.rules = TreeRules(0.5, 3, 2.0, 1.0, 0.1, 0, n_columns, self.matrix)

    def chains(self, device, folds=(HELD_OUT,), **changes):
        table = TiledTable.of(device, device.put(self.bins), self.labels, self.weights, self.folds)
        columns = np.arange(self.bins.shape[1])
        chains = [Chain(7 + fold, fold, self.intercepts, columns) for fold in folds]
        return Chains(device, table, replace(self.rules, **changes), chains)

    def derivatives(self, scores):
        """The loss of the held-out rows, and the gradients and Hessians of the others."""
        n_outputs, weights = scores.shape[1], self.weights / self.weights[self.weights > 0].mean()
        p = softmax(np.c_[0 * scores, scores] if n_outputs == 1 else scores, axis=1)
        joint, is_out = p * self.matrix.T[self.labels], self.folds == HELD_OUT
        in_bag = (weights * ~is_out)[:, None]
        g, h = in_bag * (p - joint / joint.sum(axis=1)[:, None]), in_bag * p * (1 - p)
        return -(weights * is_out) @ np.log(joint.sum(axis=1)), g[:, -n_outputs:], h[:, -n_outputs:]

    def tree(self, g, h, rows, depth=0):
        """Each row's value in the tree that tries every threshold of every column."""
        rules, values, best = self.rules, np.zeros_like(g), (self.rules.min_gain, None)
        for column in self.bins.T if depth < rules.max_depth else ():
            for threshold in np.unique(column[rows]):
                sides = rows & (column <= threshold), rows & (column > threshold)
                if min(h[side].sum() for side in sides) >= rules.min_hessian:
                    gain = sum((g[s].sum(0) ** 2).sum() / (h[s].sum() + rules.l2) for s in sides)
                    gain -= (g[rows].sum(0) ** 2).sum() / (h[rows].sum() + 2 * rules.l2)
                    best = (gain, sides) if gain > best[0] else best
        if best[1] is not None:
            return sum(self.tree(g, h, side, depth + 1) for side in best[1])
        values[rows] = -rules.learning_rate * g[rows].sum(0) / (h[rows].sum(0) + rules.l2)
        return values


def trees_of(rounds, chain=0):
    return flatten(rounds.rules[:, chain], rounds.values[:, chain], rounds.gains[:, chain])[0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rounds_match_an_exhaustive_search_in_float64(n_classes):
    problem = Problem(n_classes, n_bins=12)
    rounds = problem.chains(Cpu()).advance(3)
    scores = np.tile(problem.intercepts.astype(float), (len(problem.bins), 1))
    for number in range(3):
        step = problem.tree(*problem.derivatives(scores)[1:], np.ones(len(scores), bool))
        ours = trees_of(rounds).part(number, number + 1).scores(Cpu(), problem.bins)
        assert ours == pytest.approx(step, abs=2e-5)
        scores += step
        assert rounds.losses[number, 0] == pytest.approx(problem.derivatives(scores)[0], rel=1e-5)


@settings(max_examples=25)
@given(
    st.integers(2, 6), st.integers(1, 600), st.integers(2, 256), st.integers(1, 8), st.booleans()
)
def test_the_flat_trees_give_the_loss_that_training_saw(n_classes, n_rows, n_bins, depth, samples):
    problem = Problem(n_classes, n_rows, n_bins=n_bins, seed=n_rows)
    changes = {"max_depth": depth, "sample_size": 60 * samples, "n_picks": 3, "min_hessian": 0}
    rounds = problem.chains(Cpu(), **changes).advance(4)
    trees = trees_of(rounds)
    trees.check(4, len(problem.intercepts))
    scores = trees.scores(Cpu(), problem.bins).astype(float) + problem.intercepts
    assert rounds.losses[-1, 0] == pytest.approx(problem.derivatives(scores)[0], rel=1e-4, abs=1e-5)


def test_held_out_labels_do_not_reach_the_trees():
    problem = Problem(3)
    before = problem.chains(Cpu(), sample_size=100).advance(5)
    problem.labels[problem.folds == HELD_OUT] = 0
    after = problem.chains(Cpu(), sample_size=100).advance(5)
    assert_same_arrays(before[:3], after[:3])
    assert (before.losses != after.losses).all()


def test_coarse_bins_still_reach_every_threshold():
    problem = Problem(2, 3000, n_columns=1, n_bins=256, noise=0)
    for threshold in range(100, 105):
        problem.labels = (problem.bins[:, 0] > threshold).astype(int)
        rules = problem.chains(Cpu(), max_depth=1, learning_rate=0.01).advance(30).rules
        assert threshold in rules[:, 0, 1]


def test_a_sample_gives_unbiased_gains():
    problem = Problem(2, 20_000, n_columns=1, n_bins=2)
    options = {"max_depth": 1, "learning_rate": 1e-9}
    whole = problem.chains(Cpu(), **options).advance(1).gains[0, 0, 1]
    sampled = problem.chains(Cpu(), sample_size=2000, **options).advance(100).gains[:, 0, 1]
    assert sampled.std() > 0
    assert sampled.mean() == pytest.approx(whole, rel=0.05)


def test_threads_steps_and_company_change_nothing(monkeypatch):
    problem, changes = Problem(4, 5000, n_bins=256), {"max_depth": 6, "sample_size": 2000}
    alone = problem.chains(Cpu(), **changes).advance(4)
    monkeypatch.setattr(splits_cpu, "CELL_SECONDS", 1e-5)
    monkeypatch.setattr("gpu_ensembles.device.cpu.MIN_TASK_SECONDS", 1e-7)
    with Cpu(3) as cpu:
        chains = problem.chains(cpu, (0, HELD_OUT), **changes)
        steps = chains.advance(1), chains.advance(3)
    for expected, *parts in zip(alone, *steps, strict=True):
        assert_same_arrays(np.concatenate(parts)[:, 1:], expected)


@pytest.mark.parametrize(
    ("n_classes", "n_rows", "n_columns", "changes"),
    [
        (2, 2300, 3, {"max_depth": 8, "min_hessian": 0, "min_gain": 0, "l2": 0}),
        (3, 600, 40, {"sample_size": 200, "n_picks": 35}),
        (7, 300, 4, {"sample_size": 50, "n_picks": 2, "learning_rate": 1}),
    ],
)
def test_both_devices_grow_the_same_bits(cupy, n_classes, n_rows, n_columns, changes):
    problem = Problem(n_classes, n_rows, n_columns, n_bins=256)
    expected = problem.chains(Cpu(), (0, 2), **changes).advance(2)
    with Gpu() as gpu:
        assert_same_arrays(problem.chains(gpu, (0, 2), **changes).advance(2), expected)
    assert (expected.rules[:, :, 2 ** (changes.get("max_depth", 3) - 1) :] != LEAF).any()


def test_a_leaf_may_sum_to_more_than_32_bits(cupy):
    problem = Problem(2, 2000, 1, n_bins=1, noise=0)
    problem.labels[:], problem.weights[:] = 1, 1
    with Gpu() as gpu:
        values = problem.chains(gpu, max_depth=1).advance(1).values
    _, g, h = problem.derivatives(np.tile(problem.intercepts.astype(float), (2000, 1)))
    assert values[0, 0, 0, 0] == pytest.approx(-0.5 * g.sum() / (h.sum() + 2), rel=1e-4)
