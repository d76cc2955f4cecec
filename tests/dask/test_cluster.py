"""Fitting on a Dask cluster: a table in memory, and then one in partitions."""

import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import gpu_ensembles as ge
from gpu_ensembles.dask import dataset as dataset
from gpu_ensembles.dask.lost_workers import LostWorkerError
from gpu_ensembles.dask.partition import Partition
from gpu_ensembles.dask.payloads import pack, unpack
from gpu_ensembles.dask.poisson_bootstrap import PoissonSampler, TableWeights
from gpu_ensembles.dask.workers import Workers
from gpu_ensembles.data.samples import CLASS_BITS, MAX_WEIGHT
from gpu_ensembles.device.arrays import is_on_gpu, to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from tests.clusters import killing, local_cluster, watching
from tests.devices import assert_same_arrays, open_device
from tests.texts import reviews

# One process of the test run takes them all, and so starts the cluster once.
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    with local_cluster() as client:
        yield client


@pytest.fixture(scope="module")
def table():
    """Sorted by the given label, a fifth of which are wrong."""
    X, true = make_classification(
        9000, 10, n_informative=5, n_classes=3, class_sep=2, flip_y=0, random_state=0
    )
    given = ge.datasets.flip_labels(true, 0.2, random_state=0)[0]
    order = np.argsort(given, kind="stable")
    return X[order].astype(np.float32), given[order], true[order]


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(dataset, "SAMPLED_ROWS", 1200)


def forest(n_trees=12, **options):
    return ge.SubsampledForestClassifier(n_trees, random_state=0, **options)


def in_parts(*arrays, n_rows=2500):
    return [da.from_array(array, chunks=n_rows) for array in arrays]


@pytest.mark.parametrize(
    "model",
    [
        forest(20, oob_score=True),
        forest(5, sampling_rate=0.3, engine="sklearn"),
        ge.VoteBoostingClassifier(24, random_state=0),
        ge.GradientBoostingClassifier(20, random_state=0),
        ge.CommitteeClassifier(n_estimators=5, oob_score=True, random_state=0),
        ge.ClassSwitchingClassifier(n_estimators=5, random_state=0),
        ge.OutputCodeClassifier(n_estimators=6, random_state=0),
        ge.RotationForestClassifier(3, random_state=0),
        ge.BayesianVotingClassifier(n_estimators=5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_workers_grow_the_trees_of_a_local_fit(client, table, model):
    X, y = table[0][::12], table[1][::12]
    options = {"sample_weight": 1 + np.arange(len(y)) % 3, "groups": np.arange(len(y)) // 2}
    with watching(client) as seen:
        spread = clone(model).fit(X, y, client=client, **options)
        assert any("carry_out" in key for keys in seen("ran") for key in keys)
    local = clone(model).fit(X, y, **options)
    assert_same_arrays(spread.model_, local.model_)
    for name in ("oob_decision_function_", "sampling_rate_scores_", "shape_scores_"):
        np.testing.assert_equal(getattr(spread, name, None), getattr(local, name, None))


@pytest.mark.parametrize(
    "model",
    [
        ge.SVMEnsembleClassifier(9, n_searches=3, C=[1, 10], gamma=[0.03, 0.1], random_state=0),
        ge.MLPEnsembleClassifier(6, hidden_units=3, alpha=1.0, random_state=0),
        ge.SubsampledBaggingClassifier(LogisticRegression(), 5, sampling_rate=0.5, random_state=0),
        ge.CleansedClassifier(n_estimators=9, threshold=0.6, n_folds=None, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_members_agree_with_a_local_fit(client, table, model):
    X, y = table[0][::30], table[1][::30]
    with watching(client) as seen:
        spread = clone(model).fit(X, y, client=client)
        assert any("carry_out" in key for keys in seen("ran") for key in keys)
    expected = clone(model).fit(X, y).predict_proba(X)
    assert abs(spread.predict_proba(X) - expected).mean() < 0.005


def test_the_bins_reach_each_worker_once_and_are_let_go(client, table):
    X, y, _ = table
    with watching(client) as seen:
        audit = ge.audit_labels(X, y, client=client)
        assert [shapes.count(X.shape) for shapes in seen("received")] == [1, 1]
        assert all(any("carry_out" in key for key in keys) for keys in seen("ran"))
    np.testing.assert_allclose(audit.table["p_wrong"], ge.audit_labels(X, y).table["p_wrong"])
    for _ in range(100):
        if not (held := [key for keys in client.has_what().values() for key in keys]):
            break
        time.sleep(0.05)
    assert not held


def test_one_worker_boosts_as_many_rows_as_it_holds(client, table, monkeypatch):
    X, y, _ = table
    model = ge.GradientBoostingClassifier(10, noise=0, random_state=0)
    monkeypatch.setattr("gpu_ensembles.dask.dataset.SAMPLED_ROWS", 500)
    local, whole = clone(model).fit(X, y), clone(model).fit(*in_parts(X, y), client=client)
    monkeypatch.setattr("gpu_ensembles.dask.dataset.GATHERED_FRACTION", 1e-9)
    sampled = clone(model).fit(*in_parts(X, y), client=client)
    assert whole.validation_loss_ == pytest.approx(local.validation_loss_, abs=0.003)
    assert len(sampled.model_.trees.nodes) < 0.7 * len(whole.model_.trees.nodes)


def test_a_row_outside_the_sample_gets_the_chain_that_never_saw_its_group(
    client, small_sample, monkeypatch
):
    monkeypatch.setattr("gpu_ensembles.training.pool.boosted.MIN_ROWS", 300)
    monkeypatch.setattr("gpu_ensembles.training.pool.trials.worth_their_prices", lambda *_: [0])
    rng, groups = np.random.RandomState(0), np.arange(6000) % 600
    X = rng.randn(600, 3)
    true = (X[:, 0] > 0).astype(int)
    X, y, true = X[groups], (true ^ (rng.rand(600) < 0.2))[groups], true[groups]
    model = ge.RobustClassifier(noise=0, oob_score=True, random_state=0)
    model.fit(*in_parts(X, y), groups=in_parts(groups)[0], client=client)
    assert list(model.composition_) == ["boosted trees"]
    probabilities = client.compute(model.oob_decision_function_).result()
    assert (probabilities.argmax(axis=1) == true).mean() > 0.95
    assert (probabilities.argmax(axis=1) == y)[y != true].mean() < 0.08


def test_a_killed_worker_changes_nothing(client, table, tmp_path):
    X, y, _ = table
    with killing(client, "carry_out", 3, tmp_path):
        spread = forest(oob_score=True).fit(X, y, client=client)
    local = forest(oob_score=True).fit(X, y)
    assert_same_arrays(spread.model_, local.model_)
    assert_same_arrays(spread.oob_decision_function_, local.oob_decision_function_)


def test_the_table_is_sent_again_when_its_only_holder_dies(table, tmp_path):
    X, y, _ = table
    with local_cluster(1) as client, killing(client, "carry_out", 2, tmp_path):
        spread = forest(sampling_rate=0.2).fit(X, y, client=client)
    assert_same_arrays(spread.model_, forest(sampling_rate=0.2).fit(X, y).model_)


def test_a_payload_moves_arrays_and_the_device(cupy):
    with open_device("cuda") as gpu:
        contents = {"device": gpu, "there": gpu.put(np.arange(5)), "here": np.arange(3)}
        payload = pack(contents, to_host)
        again = unpack(payload, gpu, gpu.put)
        assert (is_on_gpu(again["there"]), is_on_gpu(again["here"])) == (True, False)
    on_cpu = unpack(payload, cpu := Cpu(), cpu.put)
    assert (on_cpu["device"], on_cpu["there"].tolist()) == (cpu, [0, 1, 2, 3, 4])


def test_workers_with_a_gpu_grow_the_same_trees(cupy, table):
    """The worker is a thread here, so that it shares the emulator."""
    X, y = table[0][::60], table[1][::60]
    boosting = ge.VoteBoostingClassifier(2, random_state=0)
    with local_cluster(1, processes=False, protocol="tcp") as client:
        for model, data in (forest(4), (X, y)), (boosting, (X, y)), (forest(4), in_parts(X, y)):
            on_gpu, on_cpu = (
                clone(model).set_params(device=device).fit(*data, client=client)
                for device in ("cuda", "cpu")
            )
            assert on_gpu.device_ == "cuda:0"
            assert_same_arrays(on_gpu.model_, on_cpu.model_)


def test_a_partitioned_forest_is_as_good_whatever_the_partitions(client, table, small_sample):
    X, y, true = table
    model = forest(40, oob_score=True).fit(*in_parts(X, y), client=client)
    other = forest(40, oob_score=True).fit(*in_parts(X, y, n_rows=4000), client=client)
    assert_same_arrays(model.model_, other.model_)

    votes, predicted = model.oob_decision_function_, model.predict(*in_parts(X))
    assert votes.chunks[0] == predicted.chunks[0] == (2500, 2500, 2500, 1500)
    votes, predicted = client.compute([votes, predicted], sync=True)
    assert np.array_equal(predicted, model.predict(X))
    local = forest(40, oob_score=True).fit(X, y).oob_decision_function_
    assert (votes.argmax(axis=1) == true).mean() > (local.argmax(axis=1) == true).mean() - 0.015
    assert model.oob_score_ == pytest.approx((votes.argmax(axis=1) == y).mean(), abs=0.04)
    with client.as_current():
        assert model.score(*in_parts(X, true)) == pytest.approx(model.score(X, true))


@pytest.mark.parametrize("grouped", [False, True])
def test_partitioned_votes_are_out_of_bag(client, small_sample, grouped):
    """On random labels, only a tree that saw a row or its sibling can beat guessing."""
    rng = np.random.RandomState(0)
    X, y, groups = rng.rand(3000, 4), rng.randint(2, size=3000), np.arange(3000)
    if grouped:
        X, y, groups = (np.concatenate([each, each]) for each in (X, y, groups))
    X, y, groups, weights = in_parts(X, y, groups, rng.rand(len(y)))
    model = forest(30, sampling_rate=1, oob_score=True)
    model.fit(X, y, weights, groups if grouped else None, client=client)
    hits = model.oob_decision_function_.argmax(axis=1) == y
    assert abs(client.compute(hits.mean(), sync=True) - 0.5) < 0.035
    assert model.score(X.compute(), y.compute()) > 0.7


def test_classes_categories_and_rare_values_are_agreed_across_partitions(
    client, small_sample, tmp_path
):
    rng = np.random.RandomState(0)
    kind = np.repeat(["ant", "bee", "cat"], [3000, 3000, 30])
    frame = pd.DataFrame(
        {
            "home": np.where(kind == "bee", "hive", rng.choice(["hill", "house"], len(kind))),
            "size": rng.rand(len(kind)) + 50 * (kind == "cat"),
            "late": np.where(np.arange(len(kind)) < 4000, np.nan, 1.0),
            "kind": kind,
        }
    )
    parts = dd.from_pandas(frame, npartitions=6)
    parts = parts.map_partitions(lambda part: part[part.index // 1005 != 1])
    model = forest(sampling_rate=0.5, oob_score=True, class_weight="balanced")
    model.fit(parts.drop(columns="kind"), parts["kind"], client=client)
    assert model.classes_.tolist() == ["ant", "bee", "cat"]
    assert model.encoder_.columns[0].categories == ("hill", "hive", "house")
    assert model.oob_decision_function_.chunks[0][:2] == (1005, 0)
    predicted = client.compute(model.predict(parts.drop(columns="kind")), sync=True)
    assert predicted.tolist() == parts["kind"].compute().tolist()
    ge.save(model, tmp_path / "model")
    assert ge.load(tmp_path / "model").predict(frame.drop(columns="kind")).tolist() == kind.tolist()


def test_text_is_read_as_in_memory_however_it_is_partitioned(client):
    n_rows, rng = 900, np.random.RandomState(0)
    early = np.arange(n_rows) < 800
    frame = pd.DataFrame(
        {
            "size": np.where(early, rng.rand(n_rows).round(3).astype(str), "?"),
            "town": np.where(early, rng.randint(10_000, 10_050, n_rows).astype(str), "01234"),
            "rooms": np.where(early, rng.randint(4, size=n_rows).astype(str), "4+"),
            "paid": np.where(early, [f"{k % 9 + 1}.{k:03d}" for k in range(n_rows)], "1.000,5"),
            "y": rng.randint(2, size=n_rows),
        }
    )
    expected = forest(2).fit(frame.drop(columns="y"), frame["y"]).encoder_
    assert [each.kind for each in expected.columns] == ["number", "category", "category", "number"]
    for rows, n_parts in (frame, 18), (frame.sample(frac=1, random_state=0), 2):
        parts = dd.from_pandas(rows, npartitions=n_parts, sort=False)
        model = forest(2, sampling_rate=1).fit(parts.drop(columns="y"), parts["y"], client=client)
        assert model.encoder_ == expected


def test_ids_and_leaks_are_judged_on_the_whole_table(client, small_sample, monkeypatch):
    """In the sample, the customers seldom repeat."""
    monkeypatch.setattr(dataset, "SAMPLED_ROWS", 600)
    monkeypatch.setattr("gpu_ensembles.data.column_encoding.MAX_CATEGORIES", 5000)
    rng, rows = np.random.RandomState(0), np.arange(9000)
    y = rng.randint(2, size=3000)[rows // 3]
    frame = pd.DataFrame(
        {
            "x": rng.randn(9000) + y,
            "n": rng.permutation(rows),
            "paid": np.sort(rng.choice(10**6, 9000, replace=False)),
            "customer_id": rows // 3,
            "key": [f"k{k}" for k in rows],
        }
    )
    parts = dd.from_pandas(frame.assign(y=y), npartitions=3)
    X = parts.drop(columns="y")
    audit = ge.audit_labels(X, parts["y"], time_limit=2, client=client)
    assert (audit.id_columns, audit.leaking_columns) == (["n", "key"], ["customer_id"])
    assert len(client.compute(audit.model.predict(X), sync=True)) == 9000


@pytest.mark.parametrize("as_frame", [True, False])
def test_partitioned_rows_without_a_label(client, table, as_frame):
    X, given, true = (each[::6] for each in table)
    is_blank = (np.arange(1500) % 10 == 0) & (np.arange(1500) < 500) | (np.arange(1500) >= 1250)
    y = np.where(is_blank, np.nan, given)
    X_parts, y_parts = in_parts(X, y, n_rows=250)
    if as_frame:
        frame = pd.DataFrame(X).add_prefix("x").assign(y=pd.array(y, "Int64"))
        parts = dd.from_pandas(frame, npartitions=6)
        X_parts, y_parts = parts.drop(columns="y"), parts["y"]
    audit = ge.audit_labels(X_parts, y_parts, client=client)
    with pytest.warns(UserWarning, match="300 rows without a label"):
        model = forest(30, oob_score=True).fit(X_parts, y_parts, client=client)
    with client.as_current():
        found, votes = audit.table.compute(), model.oob_decision_function_.compute()
        assert model.score(X_parts, y_parts) == pytest.approx(model.score(X, y))
        assert audit.n_rows == len(audit.most_suspect(1500)) == 1200
        assert audit.review_plan(1200)["expected_wrong"].item() == pytest.approx(240, rel=0.3)
    assert found.index.tolist() == list(range(1500))
    assert np.array_equal(found["p_wrong"].isna(), is_blank)
    assert np.array_equal(np.isnan(votes[:, 0]), is_blank)
    assert (found["suggested"] == true)[:500][is_blank[:500]].mean() > 0.8


def test_a_partitioned_measurement_is_refused_as_the_target(client, table):
    parts = in_parts(table[0], (1000 + 100 * table[0][:, 0]).astype(int))
    for train in (forest().fit, ge.audit_labels):
        with pytest.raises(ValueError, match="measurement"):
            train(*parts, client=client)
    frame = pd.DataFrame({"x": table[0][:, 0], "y": pd.Categorical(parts[1].compute())})
    parts = dd.from_pandas(frame, npartitions=2)
    model = forest(2, sampling_rate=0.1).fit(parts[["x"]], parts["y"], client=client)
    assert len(model.classes_) == frame["y"].nunique()


def test_a_partitioned_audit_survives_a_killed_worker(client, table, small_sample, tmp_path):
    X, y, true = table
    frame = pd.DataFrame(X).add_prefix("x").assign(id=np.arange(len(y)), label=y.astype(str))
    frame.index += 100
    parts = dd.from_pandas(frame, npartitions=3)
    with killing(client, "_grow", 4, tmp_path):
        audit = ge.audit_labels(parts.drop(columns="label"), parts["label"], client=client)
    assert (audit.table.npartitions, audit.id_columns) == (3, ["id"])
    with client.as_current():
        found, plan = audit.table.compute(), audit.review_plan([100, 2000])
        assert audit.most_suspect(5)["p_wrong"].tolist() == found["p_wrong"].nlargest(5).tolist()
        assert f"flagged: {found['flagged'].sum():,}" in repr(audit)
    assert found.index.equals(frame.index)
    assert found["given"].tolist() == frame["label"].tolist()
    assert average_precision_score(y != true, found["p_wrong"]) > 0.95
    assert audit.noise_rate == pytest.approx(0.2, abs=0.03)
    exact = [found["p_wrong"].nlargest(k).sum() for k in (100, 2000)]
    np.testing.assert_allclose(plan["expected_wrong"], exact, rtol=1e-3)


def test_a_partitioned_forest_survives_a_killed_worker(client, table, tmp_path):
    parts = in_parts(*table[:2])
    expected = forest(oob_score=True).fit(*parts, client=client)
    with killing(client, "_grow", 2, tmp_path):
        model = forest(oob_score=True).fit(*parts, client=client)
    assert_same_arrays(model.model_, expected.model_)
    votes = [each.oob_decision_function_ for each in (model, expected)]
    assert_same_arrays(*client.compute(votes, sync=True))


def test_copies_in_other_partitions_do_not_hide_a_wrong_label(client, table, small_sample):
    X, y, true = (np.concatenate([each[::6]] * 3) for each in table)
    audit = ge.audit_labels(*in_parts(X, y, n_rows=1500), client=client)
    flagged = client.compute(audit.table["flagged"], sync=True)
    assert flagged[y != true].mean() > 0.8


@pytest.mark.parametrize("other", ["float64", "float32", "int32", "Int64", "object", "category"])
def test_a_group_is_one_whatever_its_type_in_each_partition(client, other):
    rng = np.random.RandomState(0)
    frame = pd.DataFrame({"x": rng.rand(150), "y": rng.randint(2, size=150), "g": range(-150, 0)})
    parts = dd.from_pandas(pd.concat([frame, frame], ignore_index=True), npartitions=2)
    mixed = parts["g"].map_partitions(
        lambda part: part.astype(other) if part.index[0] else part, meta=("g", int)
    )
    models = [
        forest(3, sampling_rate=1).fit(parts[["x"]], parts["y"], groups=groups, client=client)
        for groups in (parts["g"], mixed)
    ]
    assert_same_arrays(*(model.model_ for model in models))


def test_rows_that_come_back_in_another_order_stop_the_fit(client, table, tmp_path):
    frame = pd.DataFrame({"x": table[0][:, 0], "y": table[1]})
    parts = dd.from_pandas(frame, npartitions=8).map_partitions(lambda part: part.sample(frac=1))
    with killing(client, "_grow", 2, tmp_path), pytest.raises(ValueError, match="another order"):
        forest(oob_score=True).fit(parts[["x"]], parts["y"], client=client)


def test_only_so_many_unusual_rows_come_to_the_client(client, small_sample, monkeypatch):
    X = np.random.RandomState(0).lognormal(size=(6000, 100))
    lengths, fit = [], dataset.Binner.fit
    monkeypatch.setattr("gpu_ensembles.data.edge_rows.MAX_UNSEEN_CELLS", 500 * X.shape[1])
    monkeypatch.setattr(
        dataset.Binner, "fit", lambda *given: lengths.append(len(given[1])) or fit(*given)
    )
    for n_rows in (2000, 3000):
        forest(2, sampling_rate=0.1).fit(*in_parts(X, X[:, 0] > 1, n_rows=n_rows), client=client)
    assert lengths[0] == lengths[1] == pytest.approx(1200 + 500, rel=0.1)


def test_an_audit_asks_its_own_client_until_that_is_closed(client, table):
    parts = in_parts(table[0][::30], table[1][::30], n_rows=100)
    with Client(client.scheduler.address, set_as_default=False) as own:
        audit = ge.audit_labels(*parts, time_limit=1, client=own)
        assert (audit.n_rows, len(audit.most_suspect(3))) == (300, 3)
        with pytest.raises(TypeError, match="on a Dask cluster cannot be pickled"):
            pickle.dumps(audit)
    with pytest.raises(RuntimeError, match="client is closed"):
        audit.most_suspect(3)


@pytest.mark.parametrize("with_X", [True, False])
def test_a_partitioned_audit_of_given_probabilities_equals_one_in_memory(
    client, table, with_X, tmp_path
):
    X, y, true = (each[::6] for each in table)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=np.where(np.arange(1500) % 50, y, np.nan))
    frame[["0", "1", "2"]] = LogisticRegression().fit(X, y).predict_proba(X)
    frame.index = [f"r{k:04d}" for k in range(1500)]
    confirmed = frame.index[y != true][::7]

    def audit_and_page(rows, confirmed):
        X, given = (
            rows[list(frame.columns[:10])],
            {"pred_probs": rows[["2", "0", "1"]], "client": client},
        )
        audit = ge.audit_labels(X if with_X else None, rows["y"], confirmed=confirmed, **given)
        audit.to_html(tmp_path / "page.html", X)
        return audit, (tmp_path / "page.html").read_text("utf-8")

    local, page = audit_and_page(frame, confirmed)
    parts = dd.from_pandas(frame.assign(sure=frame.index.isin(confirmed)), npartitions=4)
    assert not local.table["flagged"][confirmed].any()
    for form in confirmed, parts["sure"], frame.index.get_indexer(confirmed):
        audit, same_page = audit_and_page(parts, form)
        found = client.compute(audit.table, sync=True)
        pd.testing.assert_frame_equal(found, local.table, check_index_type=False, atol=1e-6)
        assert same_page == page

    truth = pd.Series(true, frame.index)
    for _ in range(2):
        rows = local.next_to_review(30).index
        assert audit.next_to_review(30).index.tolist() == rows.tolist()
        local, audit = local.update(truth[rows]), audit.update(truth[rows])
    assert repr(audit) == repr(local)
    assert audit.true_accuracy(parts["y"].fillna(0)) == pytest.approx(
        local.true_accuracy(frame["y"].fillna(0))
    )
    corrected = client.compute(audit.corrected_labels(), sync=True)
    np.testing.assert_equal(corrected.to_numpy(), local.corrected_labels().to_numpy())


def test_a_partitioned_fit_learns_from_reviews(client, table, small_sample):
    X, y, true = (each[::3] for each in table)
    reviewed = {row: true[row] for row in range(0, len(y), 15)} | {1: "(wrong)"}
    model = ge.RobustClassifier(random_state=0)
    model.fit(*in_parts(X, y, n_rows=1000), reviewed=reviewed, client=client)
    assert model.score(X, true) > 0.9
    assert model.noise_matrix_.diagonal() == pytest.approx(0.8, abs=0.07)


def test_a_cluster_that_starts_without_workers_is_woken(table):
    X, y = table[0][::30], table[1][::30]
    options = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(n_workers=0, threads_per_worker=1, silence_logs=50, **options) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=100)
        with Client(cluster, set_as_default=False) as client:
            spread = forest(sampling_rate=0.5).fit(X, y, client=client)
    assert_same_arrays(spread.model_, forest(sampling_rate=0.5).fit(X, y).model_)


def test_workers_that_join_later_get_tasks():
    with (
        local_cluster(1, processes=False, protocol="tcp") as client,
        Workers(client, "cpu") as workers,
    ):
        n_before = len(workers.divide(100))
        client.cluster.scale(4)
        client.wait_for_workers(4)
        assert len(workers.divide(100)) > n_before


def test_a_lost_worker_is_explained(client):
    with pytest.raises(LostWorkerError, match="A Dask worker was lost"), Workers(client, "cpu"):
        raise RuntimeError("Worker holding Actor was lost")


def test_mistakes_get_clear_errors(client, table):
    X, y, _ = table
    parts, labels = in_parts(X, y)
    with pytest.raises(TypeError, match="so y must be too"):
        forest().fit(parts, y, client=client)
    with pytest.raises(TypeError, match=r"needs its table in memory: pass X\.compute"):
        ge.AdaBoostClassifier().fit(parts, labels, client=client)
    with pytest.raises(TypeError, match=r"client must be a dask\.distributed\.Client"):
        forest().fit(X, y, client="tcp://127.0.0.1:8786")
    with pytest.raises(ValueError, match="needs a cluster"):
        forest().fit(parts, labels)
    with pytest.raises(ValueError, match="only one class"):
        forest().fit(parts, labels * 0, client=client)
    frame = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": y}), npartitions=2)
    with pytest.raises(ValueError, match="holds other rows"):
        forest().fit(frame[["x"]], frame["y"].map_partitions(lambda s: s[::-1]), client=client)
    with pytest.raises(ValueError, match="y has 4 partitions, but X has 2"):
        forest().fit(frame[["x"]], labels, client=client)


def test_dates_embeddings_and_text_are_read(client):
    X, y, _ = reviews(300)
    X["at"], X["v"] = pd.date_range("2024-01-01 09:00", periods=300), [[0.0, 1.0]] * 300
    y, months = X["at"].dt.day_of_week > 4, X.groupby(X["at"].dt.month).groups.values()
    with dask.config.set({"dataframe.convert-string": False}):
        X, y = (dd.from_map(lambda rows, t=t: t.loc[rows], list(months)) for t in (X, y))
        forest = ge.SubsampledForestClassifier(10, sampling_rate=1.0, max_features=None)
        forest.fit(X, y, client=client)
        assert forest.encoder_.columns[0].kind == "text"
        assert forest.encoder_.columns[1].date_parts[-2:] == ("day", "month")
        assert forest.encoder_.columns[2].width == 2
        assert (forest.predict(X.compute()) == y.compute()).all()
        with pytest.raises(TypeError, match="only with a table in memory"):
            ge.audit_labels(X, y, text_model="any", client=client)


def test_text_is_learnt_alike_in_any_partitions(client, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.dask.text.SAMPLED_TEXTS", 300)
    (X, y, _), (new, _, new_true) = reviews(600), reviews(200, seed=1)
    frame = X.mask(X.index.to_series() < 90, axis=0).assign(y=y)
    tables = (dd.from_pandas(frame, npartitions=n) for n in (2, 7))
    first, second = (forest(30).fit(t[["text"]], t["y"], client=client) for t in tables)
    assert first.score(new, new_true) > 0.9
    assert (first.predict_proba(new) == second.predict_proba(new)).all()


def test_a_text_is_not_judged_by_its_copy_in_another_partition(client):
    X, y, _ = reviews(250, noise=0.5)
    frame = pd.concat([X.assign(y=y)] * 3, ignore_index=True).astype({"y": "category"})
    table = dd.from_pandas(frame, npartitions=3)
    audit = ge.audit_labels(
        table[["text"]], table["y"].cat.as_unknown(), text="text", client=client
    )
    assert audit.model.oob_score_ < 0.62
    assert len(audit.explain([0])["neighbors"][0]) > 0
    pd.testing.assert_series_equal(
        client.compute(audit.corrected_labels(), sync=True), frame["y"], check_names=False
    )


def poisson_draws(rate, replace, weights=None, groups=None, n_rows=20_000):
    partition = Partition(
        None, np.zeros(n_rows, np.int32), np.arange(n_rows), groups, weights, None
    )
    table_weights = TableWeights(n_rows, 1 if weights is None else weights.mean(), replace)
    bags = PoissonSampler(Cpu(), partition, table_weights).draw(
        random_keys(0, "rows", range(1)), rate
    )
    counts = np.zeros(n_rows, int)
    counts[bags.samples.rows()] = bags.samples.entries.view(np.int64) >> CLASS_BITS & MAX_WEIGHT
    return bags.draws[0], counts


def test_draws_follow_poisson_and_bernoulli():
    draws, counts = poisson_draws(1.5, True)
    assert np.array_equal(draws, counts)
    expected = np.diff([0, *stats.poisson.cdf(range(6), 1.5), 1]) * len(draws)
    assert stats.chisquare(np.bincount(draws.clip(0, 6)), expected).pvalue > 0.01
    assert np.bincount(poisson_draws(0.3, False)[0]) == pytest.approx([14_000, 6000], rel=0.03)
    assert poisson_draws(1, False)[0].tolist() == [1] * 20_000


@pytest.mark.parametrize("grouped", [False, True])
def test_weights_scale_the_draws(grouped):
    weights, groups = np.tile([0, 0.25, 1, 1], 5000), np.arange(20_000, dtype=np.uint64) // 4
    draws, counts = poisson_draws(1, True, weights, groups if grouped else None)
    means = counts.reshape(-1, 4).mean(axis=0)
    assert means / means[3] == pytest.approx([0, 0.25, 1, 1], abs=0.04)
    assert (np.ptp(draws.reshape(-1, 4), axis=1) == 0).all() == grouped
