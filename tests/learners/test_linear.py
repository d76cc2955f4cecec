"""Linear SVMs on sparse rows."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

import gpu_ensembles as ge
from gpu_ensembles.data.sparse.rows import SparseRows
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.linear.products import SparseMatrix
from gpu_ensembles.learners.linear.solver import Design, fit_svms
from gpu_ensembles.training.dataset import Dataset, FitInputs
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.pool.linear import Linear
from gpu_ensembles.training.progress import Progress
from tests.devices import open_device
from tests.texts import reviews

RANDOM = np.random.default_rng(0)
COUNTS, TERMS = (
    sparse.random_array(shape, density=0.15, format="csr", dtype=np.float32, rng=RANDOM)
    for shape in [(80, 30), (30, 20)]
)


def test_the_product_has_the_same_bits_on_both_devices(device_name):
    factors = np.random.default_rng(0).standard_normal((30, 5), np.float32)
    with open_device(device_name) as device:
        product = to_host(SparseMatrix.put(device, COUNTS).times(device, device.put(factors)))
    assert (product == SparseMatrix.put(Cpu(), COUNTS).times(Cpu(), factors)).all()
    assert product == pytest.approx(COUNTS.toarray() @ factors, abs=1e-5)


def test_the_weights_are_those_of_liblinear(device_name):
    random = np.random.default_rng(1)
    dense = random.standard_normal((80, 2), np.float32)
    X = np.hstack([(COUNTS @ TERMS).toarray(), dense])
    targets = np.sign(X @ random.standard_normal((22, 2))).astype(np.float32)
    row_weights, penalties = random.integers(3, size=(80, 2)).astype("f4"), np.float32([0.5, 4])
    with open_device(device_name) as device:
        design = Design(device, SparseRows(COUNTS, TERMS), device.put(dense))
        inputs = map(device.put, (targets, row_weights, penalties))
        weights, scores = map(to_host, fit_svms(device, design, *inputs, n_steps=40))
    for k in range(2):
        reference = LinearSVC(C=0.5 / penalties[k], fit_intercept=False, tol=1e-8)
        reference.fit(X, targets[:, k], row_weights[:, k])
        assert weights[:, k] == pytest.approx(reference.coef_[0], abs=2e-3)
    assert scores == pytest.approx(X @ weights, abs=1e-4)


def candidate(device, X, y, weights=None):
    dataset = Dataset(FitInputs("test", X, y, weights), None, False)
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    return Linear(Job(dataset, device, 0, Progress()), rows, np.inf), dataset.sample.table


def test_the_devices_agree_on_the_votes(cupy, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.training.pool.linear.MAX_FOLDS", 4)
    monkeypatch.setattr("gpu_ensembles.training.pool.linear.PENALTIES", (1.0,))
    X, y, _ = reviews(40, noise=0.1)
    votes = []
    for name in ("cpu", "cuda"):
        with open_device(name) as device:
            linear, table = candidate(device, X, y)
            predicted = to_host(linear.ensemble().count_votes(device, table))
        votes.append(np.vstack([linear.votes_on(None), predicted]) / 2**15)
    assert votes[0] == pytest.approx(votes[1], abs=0.01)


def test_the_label_of_a_row_of_weight_zero_changes_nothing():
    X, y, _ = reviews(60)
    weights = np.arange(60) % 3
    votes = [
        candidate(Cpu(), X, labels, weights)[0].votes_on(None)
        for labels in (y, np.where(weights > 0, y, "bad"))
    ]
    assert (votes[0] == votes[1]).all()


def test_threads_change_nothing_and_a_time_limit_keeps_the_words():
    (X, y, _), (new, _, true) = reviews(120, noise=0.1), reviews(50, seed=1)
    fits = (ge.RobustClassifier(n_jobs=n_jobs, random_state=0).fit(X, y) for n_jobs in (1, 2))
    assert np.array_equal(*(model.predict_proba(new) for model in fits))
    assert ge.RobustClassifier(time_limit=1e-3, random_state=0).fit(X, y).score(new, true) > 0.9
