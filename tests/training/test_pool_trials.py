"""The race of the pool's candidates, which starts here at a few hundred rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from gpu_ensembles import RobustClassifier, analysis, load, save
from gpu_ensembles.datasets import make_ringnorm
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.training.pool import boosted, trials
from gpu_ensembles.training.pool.stacking import worth_their_prices
from tests.devices import assert_same_arrays


@pytest.fixture(autouse=True)
def candidates(monkeypatch):
    """The boosted trees of each fit, and the names of the smooth models that it tried."""
    monkeypatch.setattr(boosted, "MIN_ROWS", 300)
    seen = {"boosted": [], "smooth": []}

    def boosted_trees(*arguments):
        seen["boosted"].append(boosted.BoostedTrees(*arguments))
        return seen["boosted"][-1]

    def smooth_candidates(*arguments, original=trials.smooth_candidates, **options):
        found = original(*arguments, **options)
        seen["smooth"] += [each.name for each in found]
        return found

    monkeypatch.setattr(trials, "BoostedTrees", boosted_trees)
    monkeypatch.setattr(trials, "smooth_candidates", smooth_candidates)
    return seen


def shops(n_rows):
    rng = np.random.RandomState(0)
    shop, x = rng.randint(n_rows // 6, size=n_rows), rng.randn(n_rows)
    y = (rng.randn(n_rows)[shop] + x / 2 > 0).astype(int)
    return pd.DataFrame({"shop": [f"shop {k}" for k in shop], "x": x}), y


def robust(**options):
    return RobustClassifier(**{"oob_score": True, "random_state": 0} | options)


def auc_of(votes, y):
    return roc_auc_score(y, votes[:, 1] / votes.sum(axis=1))


def test_a_candidate_stays_if_it_adds_more_than_its_price():
    rng = np.random.RandomState(0)
    strong, weak, useless = rng.rand(3, 40_000)
    labels = (rng.rand(40_000) < 0.8 * strong + 0.2 * weak) * 1
    votes = [(np.c_[1 - p, p] * VOTE).astype(np.uint32) for p in (strong, weak, useless, strong)]
    # The two explain 0.64 / 12 and 0.04 / 12 of a variance of 1 / 4.
    gain = 0.04 / np.sqrt(0.68 * (3 - 0.68))
    for price, expected in (0.8 * gain, [1, 3]), (1.2 * gain, [3]):
        prices = np.array([0.002, price, 0.001, 0.001])
        assert worth_their_prices(votes, labels, np.ones(40_000), prices) == expected


def test_boosted_trees_lead_on_wide_categories_and_are_saved(candidates, tmp_path):
    X, y = shops(4000)
    model = robust().fit(X[:3000], y[:3000])
    assert next(iter(model.composition_)) == "boosted trees"
    assert len(candidates["smooth"]) == 1
    assert model.score(X[3000:], y[3000:]) == pytest.approx(model.oob_score_, abs=0.05)
    assert model.oob_score_ > 0.8
    save(model, tmp_path / "model")
    assert_same_arrays(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    errors = analysis.error_by_size(model, X[3000:], y[3000:], [1, len(model.model_)])
    assert errors.iloc[0] > errors.iloc[1] == pytest.approx(1 - model.score(X[3000:], y[3000:]))


def test_boosted_trees_read_the_dense_columns_of_a_table_with_text():
    X, y = shops(600)
    X["note"] = [f"order {k} of the day was sent on by post to gate {k % 7}" for k in range(600)]
    model = robust(text=["note"]).fit(X, y)
    assert "boosted trees" in model.composition_
    assert model.score(X, y) > 0.8


def test_the_smooth_models_are_all_tried_where_the_first_leads(candidates):
    model = robust().fit(*make_ringnorm(600, random_state=0))
    assert len(candidates["smooth"]) > 5
    assert "boosted trees" not in next(iter(model.composition_))


@pytest.mark.parametrize("max_rows", [3000, 1500])
def test_random_labels_score_at_chance_even_with_statistics(candidates, monkeypatch, max_rows):
    monkeypatch.setattr(
        "gpu_ensembles.training.label_statistics._choose_pairs", lambda *_: [(0, 0)]
    )
    monkeypatch.setattr(boosted, "MAX_ROWS", max_rows)
    X, y = shops(3000)
    y = np.random.RandomState(1).permutation(y)
    robust().fit(X, y)
    [candidate] = candidates["boosted"]
    assert candidate.ensemble().statistics is not None
    assert auc_of(candidate.votes_on(None), y) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("max_rows", [3000, 1500])
def test_no_row_of_a_group_votes_for_another(candidates, monkeypatch, max_rows):
    monkeypatch.setattr(boosted, "MAX_ROWS", max_rows)
    rng, groups = np.random.RandomState(0), np.arange(3000) % 600
    X, y = rng.randn(600, 3)[groups], rng.randint(2, size=600)[groups]
    robust().fit(X, y, groups=groups)
    assert auc_of(candidates["boosted"][0].votes_on(None), y) == pytest.approx(0.5, abs=0.06)


def test_too_few_groups_or_too_little_time_are_not_boosted(candidates):
    X, y = shops(400)
    robust().fit(X, y, groups=np.arange(400) % 4)
    robust(time_limit=1e-3).fit(X, y)
    assert candidates["boosted"] == []


def test_both_devices_boost_the_same_candidate(cupy, candidates, monkeypatch):
    monkeypatch.setattr(boosted, "OPTIONS", boosted.BoostingOptions(2, max_depth=2))
    monkeypatch.setattr(trials, "_race", lambda *_: 1 / 0)
    for device in "cpu", "cuda":
        with pytest.raises(ZeroDivisionError):
            robust(device=device).fit(*shops(400))
    on_cpu, on_gpu = candidates["boosted"]
    assert isinstance(on_gpu.ensemble(), AdditiveModel)
    assert_same_arrays(on_cpu.ensemble(), on_gpu.ensemble())
    assert_same_arrays(on_cpu.stacking_votes(), on_gpu.stacking_votes())
