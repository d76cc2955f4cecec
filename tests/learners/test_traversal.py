"""Routing tiles through the top of a tree, then walking, against following each row alone."""

import numpy as np
import pytest
from sklearn.tree import ExtraTreeClassifier

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.tree_import import ForeignTree
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.trees import Trees
from tests.learners.test_tree_structure import follow


def breadth_first(tree):
    """The same tree with its nodes in level order, which misleads the choice of its top."""
    order = [0]
    for index in order:
        if tree.nodes[index, RULE] != LEAF:
            order += [tree.nodes[index, LINK], tree.nodes[index, LINK] + 1]
    nodes = tree.nodes[order]
    is_split = nodes[:, RULE] != LEAF
    nodes[is_split, LINK] = np.argsort(order)[nodes[is_split, LINK]]
    return Trees.single(nodes, tree.probabilities, tree.gains)


def random_trees(rng, n_columns, n_classes):
    """Native and imported trees, from a stump to one of a thousand splits."""
    bins, labels = rng.randint(200, size=(3000, n_columns)), rng.randint(n_classes, size=3000)
    columns, classes = np.arange(n_columns), np.arange(n_classes)
    parts = []
    for depth in (1, 9, None):
        options = {"max_depth": depth, "random_state": rng}
        own = SubsampledForestClassifier(1, sampling_rate=1, device="cpu", **options)
        peer = ForeignTree.from_sklearn(ExtraTreeClassifier(**options).fit(bins, labels).tree_)
        parts += [own.fit(bins, labels).model_.members]
        parts += [breadth_first(peer.convert(columns, n_columns, classes, n_classes))]
    return Trees.concatenate(parts)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_classes"),
    [(1, 3, 2), (9, 3, 3), (257, 5, 2), (2100, 4, 2), (2100, 4, 3), (300, 60, 2)],
)
def test_every_row_reaches_its_own_leaf(n_rows, n_columns, n_classes):
    rng = np.random.RandomState(n_rows + n_classes)
    trees = random_trees(rng, n_columns, n_classes)
    bins = rng.randint(200, size=(n_rows, n_columns)).astype(np.uint8)
    draws, units = (
        rng.randint(2, size=(len(trees), 7), dtype="i4"),
        np.arange(n_rows, dtype="i4") % 7,
    )
    leaves, votes = [], []
    for tree in (trees.part(number, number + 1) for number in range(len(trees))):
        leaves.append([follow(tree.nodes, row) for row in bins])
        by_link = np.vstack([VOTE * np.eye(n_classes, dtype=int), tree.probabilities])
        votes.append(by_link[tree.nodes[leaves[-1], LINK]])
    votes = np.array(votes)

    assert trees.leaf_indices(Cpu(), bins).tolist() == leaves
    assert np.array_equal(trees.predictions(Cpu(), bins), votes.argmax(axis=2))
    for bags, votes_here in ((), 1), ((draws, units), draws[:, units, None] == 0):
        counts = np.zeros((n_rows, n_classes), np.uint32)
        trees.add_votes(Cpu(), bins, counts, *bags)
        assert np.array_equal(counts, (votes * votes_here).sum(axis=0))
