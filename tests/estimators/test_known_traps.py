"""Faults that other ensemble libraries have had, and that no test of a single feature rules out."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from gpu_ensembles import SubsampledForestClassifier, datasets
from gpu_ensembles.device.cpu import Cpu
from tests.small_models import KINDS, small


def test_a_small_table_is_offered_few_settings_so_that_choosing_costs_little():
    X, y = datasets.make_twonorm(2200, random_state=0)
    given = y[:200] ^ (np.random.RandomState(0).rand(200) < 0.2)
    chosen = SubsampledForestClassifier(100, random_state=0).fit(X[:200], given)
    assert 2 <= len(chosen.sampling_rate_scores_) <= 7
    scores = [
        SubsampledForestClassifier(100, sampling_rate=rate, random_state=0)
        .fit(X[:200], given)
        .score(X[200:], y[200:])
        for rate in chosen.sampling_rate_scores_
    ]
    assert chosen.score(X[200:], y[200:]) > max(scores) - 0.02


def test_category_codes_do_as_well_as_indicators_on_noisy_labels():
    rng = np.random.RandomState(0)
    codes = rng.randint(8, size=(3000, 6))
    y = np.isin(codes[:, 0], [1, 4, 6]) | (np.isin(codes[:, 1], [0, 3, 5]) & (codes[:, 2] % 2 == 0))
    given, table = y[:1500] ^ (rng.rand(1500) < 0.2), pd.DataFrame(codes).astype(str)
    indicators = pd.get_dummies(table).to_numpy()
    ours = SubsampledForestClassifier(100, random_state=0).fit(table[:1500], given)
    theirs = RandomForestClassifier(100, random_state=0).fit(indicators[:1500], given)
    assert ours.score(table[1500:], y[1500:]) > theirs.score(indicators[1500:], y[1500:]) - 0.01


def test_a_row_wider_than_shared_memory(device_name):
    y = np.arange(8) % 2
    X = np.repeat(y[:, None], 100_000, axis=1).astype(np.float32)
    forest = SubsampledForestClassifier(1, sampling_rate=1.0, replace=False, device=device_name)
    assert np.array_equal(forest.fit(X, y).predict(X), y)


@pytest.mark.parametrize("kind", KINDS)
def test_columns_of_probabilities_follow_the_sorted_classes(kind):
    y = np.repeat([70, -3, 12], 30)
    X = y[:, None] + np.random.RandomState(0).randn(90, 2)
    model = small(kind).fit(X, y)
    assert model.classes_.tolist() == [-3, 12, 70]
    assert model.predict_proba([[70, 70], [-3, -3]]).argmax(axis=1).tolist() == [2, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_predicting_takes_little_more_memory_than_its_answer(kind, monkeypatch):
    X, y = datasets.make_twonorm(20_000, 20, random_state=0)
    model = small(kind).fit(X[:60], y[:60])
    model.predict(X[:9])
    monkeypatch.setattr(Cpu, "chunk_rows", lambda _, bytes_each: 1 + int(2**17 // bytes_each))
    tracemalloc.start()
    answer = model.predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * answer.nbytes + 2**20
