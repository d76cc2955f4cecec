"""Leaf indices, signed scores, and cutting and joining trees."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.tree_import import ForeignTree
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.score_trees import ScoreTrees
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.persist.migrations import FORMAT_VERSION
from gpu_ensembles.persist.state import flatten, rebuild
from tests.devices import assert_same_arrays, open_device

RNG = np.random.RandomState(0)
# More rows than descend a tree together, and no multiple of that.
BINS, LABELS = RNG.randint(255, size=(700, 4)).astype(np.uint8), RNG.randint(3, size=700)
PEERS = [
    DecisionTreeClassifier(max_depth=depth, random_state=0).fit(BINS, LABELS)
    for depth in (1, 4, 12)
]


def imported(tree):
    return tree.convert(np.arange(4), 4, np.arange(3), 3)


def forest():
    trees = [imported(ForeignTree.from_sklearn(peer.tree_)) for peer in PEERS]
    leaf = ForeignTree.single_leaf().convert(np.arange(4), 4, np.arange(1), 3)
    return Trees.concatenate([*trees, leaf])


def follow(nodes, row):
    index = 0
    while (rule := nodes[index, RULE]) != LEAF:
        index = nodes[index, LINK] + (row[rule >> 8] > rule & 0xFF)
    return index


def with_scores(trees, bins, n_outputs):
    """The same splits with random leaf values, and the sums that they must give."""
    rng, parts, sums = np.random.RandomState(1), [], np.zeros((len(bins), n_outputs), "f4")
    for number in range(len(trees)):
        nodes = trees.part(number, number + 1).nodes.copy()
        is_leaf = nodes[:, RULE] == LEAF
        nodes[is_leaf, LINK] = rng.permutation(is_leaf.sum())
        values = rng.randn(is_leaf.sum(), n_outputs).astype(np.float32)
        sums += values[[nodes[follow(nodes, row), LINK] for row in bins]]
        offsets = np.array([[0, len(nodes)], [0, len(values)]])
        parts.append(ScoreTrees(nodes, offsets[0], values, offsets[1]))
    return ScoreTrees.concatenate(parts), sums


def test_leaf_indices_group_rows_as_scikit_learn_does(device_name):
    trees = forest()
    with open_device(device_name) as device:
        leaves = to_host(trees.leaf_indices(device, device.put(BINS)))
    assert leaves.dtype == np.int32
    for number, own in enumerate(leaves):
        nodes = trees.part(number, number + 1).nodes
        assert own.tolist() == [follow(nodes, row) for row in BINS]
    for own, peer in zip(leaves, PEERS, strict=False):
        assert len({*zip(own, peer.apply(BINS), strict=True)}) == len({*own}) == peer.get_n_leaves()


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_scores_are_the_same_bits_on_every_device(device_name, n_outputs):
    trees, expected = with_scores(forest(), BINS, n_outputs)
    trees.check(4, n_outputs)
    with open_device(device_name) as device:
        assert_same_arrays(to_host(trees.on(device).scores(device, device.put(BINS))), expected)


def test_threads_may_divide_the_rows_anywhere(monkeypatch):
    trees, expected = with_scores(forest(), BINS, 2)
    monkeypatch.setattr(Cpu, "split", lambda *_: [(0, 3), (3, 300), (300, 700)])
    assert_same_arrays(trees.scores(Cpu(), BINS), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_additive_model_gives_the_softmax_of_its_scores(device_name, n_classes):
    X, n_outputs = BINS[:60].astype(float), 1 if n_classes == 2 else 3
    fitted = SubsampledForestClassifier(3, sampling_rate=1, random_state=0)
    binner = fitted.fit(X, LABELS[:60]).model_.transformer
    trees, sums = with_scores(fitted.model_.members, binner.transform(Cpu(), X), n_outputs)
    arrays, intercepts = [], np.arange(n_outputs) - 0.5
    stored = flatten(AdditiveModel(binner, trees, intercepts, np.ones(3, int)), arrays)
    model = rebuild(stored, arrays.__getitem__, FORMAT_VERSION)
    model.check(4, n_classes)
    with open_device(device_name) as device:
        scores, counts = to_host(model.scores(device, X)), to_host(model.count_votes(device, X))
    assert_same_arrays(scores, sums + intercepts)
    expected = expit(scores * [-1, 1]) if n_classes == 2 else softmax(scores, axis=1)
    assert vote_probabilities(counts) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("values", lambda values: values[1:]),
        ("values", lambda values: values * np.float32("nan")),
        ("values", np.asfortranarray),
        ("value_offsets", lambda offsets: offsets - (offsets == offsets[1])),
    ],
)
def test_damaged_leaf_values_are_noticed(field, damage):
    trees = with_scores(forest(), BINS[:1], 2)[0]
    with pytest.raises(ValueError, match="tree"):
        replace(trees, **{field: damage(getattr(trees, field))}).check(4, 2)


@pytest.mark.parametrize("cuts", [(0, 1, 4), (0, 1, 2, 3, 9), (0, 4)])
def test_parts_join_into_the_same_trees_and_gains(cuts):
    trees = forest()
    assert_same_arrays(Trees.concatenate(list(map(trees.part, cuts, cuts[1:]))), trees)


def test_weighted_gains_give_scikit_learns_adaboost_importances():
    weights = [2.0, 0.5, 0.01]
    trees = Trees.concatenate(
        [
            imported(ForeignTree.from_sklearn(peer.tree_)).with_importance_weight(weight)
            for peer, weight in zip(PEERS, weights, strict=True)
        ]
    )
    expected = np.average([peer.feature_importances_ for peer in PEERS], axis=0, weights=weights)
    assert trees.gains / trees.gains.sum() == pytest.approx(expected, abs=1e-4)
