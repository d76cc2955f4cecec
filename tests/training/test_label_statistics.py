from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.trees.gradient.label_statistics import NEUTRAL_BIN, SMOOTHING
from gpu_ensembles.training import label_statistics
from gpu_ensembles.training.folds import NO_FOLD, deal_folds
from gpu_ensembles.training.label_statistics import fit_label_statistics
from tests.devices import open_device

RNG = np.random.RandomState(0)
FOLDS = RNG.randint(3, size=4000)
SHOP, NOISE, DAY, MONTH = (RNG.randint(size, size=4000) for size in (200, 300, 15, 6))
SCORES = RNG.randn(200)[SHOP] + RNG.randn(15, 6)[DAY, MONTH] + RNG.randn(4000) / 2
VALUES = np.c_[SHOP, NOISE, DAY, MONTH, RNG.randn(4000)].astype(np.float32)
VALUES[SHOP == 0, 0] = np.nan
DATA = TrainingSet(VALUES, (200, 300, 0, 0, 0), np.arange(2), (SCORES > 0.5).astype(np.int32))


def fit(data=DATA):
    return fit_label_statistics(data, FOLDS, range(3), 0)


def test_only_columns_and_pairs_that_bear_on_the_label_are_chosen():
    assert {frozenset(pair) for pair in fit().model.sources.tolist()} == {
        frozenset({0}),
        frozenset({2, 3}),
    }


@pytest.mark.parametrize("seed", range(5))
def test_random_labels_get_no_statistics(seed):
    assert fit(replace(DATA, labels=np.random.RandomState(seed).permutation(DATA.labels))) is None


def test_new_rows_get_the_smoothed_mean_of_their_category(device_name):
    new = np.vstack([VALUES[:300], [[250, 0, 99, 99, 0], [-1, 0, -1, 0, 0]]])
    with open_device(device_name) as device:
        bins = to_host(fit().model.transform(device, new))
    is_first = pd.Series(DATA.labels == 0)
    by_shop, frequency = (is_first - is_first.mean()).groupby(SHOP), is_first.mean()
    excess = (by_shop.transform("sum") / (by_shop.transform("size") + SMOOTHING))[:300]
    steps = np.sign(excess) * np.sqrt(abs(excess) / np.where(excess > 0, 1 - frequency, frequency))
    assert bins[:300, 0] == pytest.approx(NEUTRAL_BIN + 127 * steps, abs=0.51)
    assert (bins[300:] == NEUTRAL_BIN).all()


def test_a_chain_sees_no_label_of_its_held_out_fold(monkeypatch):
    """The inner folds are dealt once, evenly within each class."""
    monkeypatch.setattr(label_statistics, "deal_folds", lambda *_: np.arange(4000) % 7)
    labels = DATA.labels.copy()
    labels[FOLDS == 1] = RNG.permutation(labels[FOLDS == 1])
    before, after = fit().by_chain, fit(replace(DATA, labels=labels)).by_chain
    assert (before[:, 1] == after[:, 1]).all()
    assert (before[:, 0] != after[:, 0]).any()


def test_held_out_labels_have_no_say_in_which_columns_a_chain_gets():
    random = np.random.RandomState(1)
    by_chance, by_column = random.randint(2, size=4000), random.randint(2, size=300)[NOISE]
    fitted = fit(replace(DATA, labels=np.where(FOLDS == 1, by_column, by_chance).astype(np.int32)))
    assert [1, 1] in fitted.model.sources.tolist()
    assert (fitted.by_chain != NEUTRAL_BIN).any(axis=(0, 2)).tolist() == [True, False, True]


def test_a_row_learns_nothing_of_its_own_label_or_its_groups(monkeypatch):
    monkeypatch.setattr(label_statistics, "_choose_pairs", lambda *_: [(1, 1)])
    labels = RNG.randint(2, size=300).astype(np.int32)[NOISE]
    data = replace(DATA, labels=labels, groups=NOISE.astype(np.int32))
    fitted = fit_label_statistics(data, NOISE % 3, range(3), 0)
    assert (fitted.by_chain == NEUTRAL_BIN).all()
    assert (fitted.model.transform(Cpu(), VALUES) != NEUTRAL_BIN).all()


@pytest.mark.parametrize("groups", [None, NOISE])
def test_dealt_folds_are_even_and_keep_groups_whole(groups):
    weights = 1.0 * (DAY > 0)
    folds = deal_folds(DATA.labels, weights, groups, 5, 0)
    assert ((folds == NO_FOLD) == (weights == 0)).all()
    kept = pd.DataFrame({"fold": folds, "label": DATA.labels, "group": NOISE})[weights > 0]
    if groups is None:
        assert np.ptp(pd.crosstab(kept.fold, kept.label).to_numpy(), axis=0).max() <= 2
    else:
        assert kept.groupby("group").fold.nunique().max() == 1
        assert set(kept.groupby("fold").group.nunique()) == {60}
