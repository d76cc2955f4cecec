"""Grown trees against the definition of a tree, worked out with exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.grow_cpu import grow_on_cpu
from gpu_ensembles.learners.trees.nodes import LEAF
from gpu_ensembles.learners.trees.rules import GAIN_SCALE, growth_rules


def grow(bins, labels, weights, n_classes, n_trees=1, max_features=10**6, **options):
    entries = (np.arange(len(bins)) << 32 | weights << 12 | labels).astype(np.uint64)
    samples = Samples(np.tile(entries, n_trees), np.arange(n_trees + 1) * len(bins))
    rules = growth_rules(np.arange(bins.shape[1]), n_classes, 0, max_features, **options)
    trees = grow_on_cpu(Cpu(), bins, samples, random_keys(0, "members", range(n_trees)), rules)
    trees.check(bins.shape[1], n_classes)
    return trees


def gini(labels, weights):
    by_class = np.bincount(labels, weights).astype(int).tolist()
    return sum(by_class) - Fraction(sum(weight**2 for weight in by_class), sum(by_class))


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(1, 70),
    n_columns=st.sampled_from([1, 3, 18]),
    n_values=st.sampled_from([2, 5, 256]),
    n_classes=st.integers(2, 6),
    heaviest=st.sampled_from([1, 4, 10**6]),
    max_depth=st.sampled_from([None, 1, 3]),
    least=st.sampled_from([1, 1, 4]),
)
def test_every_node_is_what_the_definition_says(
    seed, n_rows, n_columns, n_values, n_classes, heaviest, max_depth, least
):
    rng = np.random.RandomState(seed)
    bins = rng.randint(n_values, size=(n_rows, n_columns)).astype(np.uint8)
    labels, weights = rng.randint(n_classes, size=n_rows), rng.randint(1, heaviest + 1, n_rows)
    trees = grow(bins, labels, weights, n_classes, max_depth=max_depth, min_samples_leaf=least)
    expected_votes, expected_gains = np.zeros((n_rows, n_classes)), np.zeros(n_columns)

    def cost(*sides):
        return sum(gini(labels[rows], weights[rows]) for rows in sides)

    def visit(node, rows, depth):
        masks = [column <= value for column in bins[rows].T for value in np.unique(column)]
        allowed = [mask for mask in masks if least <= mask.sum() <= len(rows) - least]
        rule, link = trees.nodes[node]
        assert (rule == LEAF) == (cost(rows) == 0 or depth == max_depth or not allowed)
        if rule == LEAF:
            probabilities = np.bincount(labels[rows], weights[rows], n_classes)
            expected_votes[rows] = probabilities / probabilities.sum()
            return
        column = bins[rows, rule >> 8].astype(int)
        left = column <= rule & 0xFF
        assert least <= left.sum() <= len(rows) - least
        assert rule & 0xFF == (column[left].max() + column[~left].min()) // 2
        best = min(cost(rows[mask], rows[~mask]) for mask in allowed)
        assert cost(rows[left], rows[~left]) <= best * (1 + Fraction(1, 10**6))
        expected_gains[rule >> 8] += cost(rows) - cost(rows[left], rows[~left])
        visit(link, rows[left], depth + 1)
        visit(link + 1, rows[~left], depth + 1)

    visit(0, np.arange(n_rows), 0)
    vote_counts = np.zeros((n_rows, n_classes), np.uint32)
    trees.add_votes(Cpu(), bins, vote_counts)
    assert vote_counts / VOTE == pytest.approx(expected_votes, abs=1 / VOTE)
    assert np.array_equal(trees.predictions(Cpu(), bins)[0], vote_counts.argmax(axis=1))
    assert trees.gains / GAIN_SCALE == pytest.approx(expected_gains, abs=0.05 + heaviest * 1e-4)


@pytest.mark.parametrize("n_classes", [2, 5, 300])
def test_a_shallow_tree_predicts_as_scikit_learns(n_classes):
    rng = np.random.RandomState(0)
    bins = rng.randint(256, size=(6000, 7)).astype(np.uint8)
    labels = (bins[:, :3].sum(axis=1, dtype=int) + rng.randint(150, size=6000)) * n_classes // 915
    weights = rng.randint(1, 50, 6000)
    vote_counts = np.zeros((6000, n_classes), np.uint32)
    grow(bins, labels, weights, n_classes, max_depth=3).add_votes(Cpu(), bins, vote_counts)
    reference = DecisionTreeClassifier(max_depth=3).fit(bins, labels, weights)
    probabilities = vote_counts[:, reference.classes_] / VOTE
    assert probabilities == pytest.approx(reference.predict_proba(bins), abs=1 / VOTE)


def test_one_rare_row_among_heavy_ones_is_cut_off_first():
    bins = np.stack([np.arange(2000) % 200, np.arange(2000) == 77], axis=1).astype(np.uint8)
    labels = bins[:, 1].astype(int)
    trees = grow(bins, labels, np.where(labels, 1, 10**6), 2)
    assert trees.nodes.tolist() == [[1 << 8, 1], [LEAF, 0], [LEAF, 1]]


@pytest.mark.parametrize("n_columns", [2, 37, 600])
def test_every_column_is_equally_likely_to_be_tried(n_columns):
    bins = np.array([[0] * n_columns, [1] * n_columns], np.uint8)
    trees = grow(bins, np.arange(2), np.ones(2, int), 2, n_trees=12_000, max_features=1)
    counts = np.bincount(trees.nodes[trees.node_offsets[:-1], 0] >> 8, minlength=n_columns)
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_node_looks_further_when_its_columns_are_constant():
    bins = np.zeros((2, 50), np.uint8)
    bins[1, 33] = 9
    trees = grow(bins, np.arange(2), np.ones(2, int), 2, n_trees=30, max_features=3)
    assert (trees.nodes[trees.node_offsets[:-1], 0] == 33 << 8 | 4).all()


def test_random_thresholds_are_uniform_between_a_nodes_extremes():
    bins = np.array([[10], [20]], np.uint8)
    trees = grow(bins, np.arange(2), np.ones(2, int), 2, n_trees=2000, random_thresholds=True)
    thresholds, counts = np.unique(trees.nodes[trees.node_offsets[:-1], 0], return_counts=True)
    assert thresholds.tolist() == list(range(10, 20))
    assert stats.chisquare(counts).pvalue > 1e-3
