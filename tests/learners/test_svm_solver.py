"""The solvers and the fitted SVMs, against libsvm and against kernels computed in float64."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.learners.svm import machines, problems, smo
from gpu_ensembles.learners.svm import table as table_module
from gpu_ensembles.learners.svm.learner import SvmLearner
from gpu_ensembles.learners.svm.machines import Svms
from gpu_ensembles.learners.svm.rbf import apply_kernel
from gpu_ensembles.learners.svm.table import SvmTable
from gpu_ensembles.learners.svm.votes import SLOPE
from gpu_ensembles.training.sampling import Sampler
from tests.cuml_svc_double import cuml_svc, svc_double
from tests.devices import assert_same_arrays, open_device


def blobs(n_rows, n_classes=2, seed=0, weighted=False):
    rng = np.random.RandomState(seed)
    labels = rng.permutation(n_rows).astype(np.int32) % n_classes
    values = rng.randn(n_rows, 4) + rng.randn(n_classes, 4)[labels]
    weights = rng.uniform(0.1, 1, n_rows) if weighted else None
    return TrainingSet(values, (0,) * 4, np.arange(n_classes), labels, weights)


def bag(device, data, grid, n_members=1, rate=1.0, engine="native", soft=False):
    """The members, the features on the host, and the members' draws."""
    table, keys = SvmTable.build(device, data, engine), random_keys(0, "test", range(n_members))
    bags = Sampler(device, data.labels, data.weights, replace=False).draw(keys, rate)
    svms = SvmLearner.at(table, grid, soft).fit(bags.samples, keys)
    svms.check(4, data.n_classes)
    return svms, to_host(table.features), to_host(bags.draws)


def pair_of(svms, member, first, second):
    """The vectors, coefficients and intercept of one binary SVM, read from the stored layout."""
    one = svms.part(member, member + 1)
    classes, vectors = one.vector_keys[one.supports] >> 32, one.vectors[one.supports]
    coefficients = (classes == first) * one.coefficients[:, second - 1].astype(float)
    coefficients += (classes == second) * one.coefficients[:, first]
    pair = list(combinations(range(svms.n_classes), 2)).index((first, second))
    return vectors.astype(float), coefficients, one.intercepts[0, pair]


def dual_objective(vectors, coefficients, gamma):
    kernel = rbf_kernel(vectors, gamma=gamma)
    return abs(coefficients).sum() - coefficients @ kernel @ coefficients / 2


def assert_solves_as_libsvm(device, data, cost, gamma, engine="native"):
    svms, features, _ = bag(device, data, [(cost, gamma)], engine=engine)
    features = features.astype(float)
    weights = np.ones(data.n_rows) if data.weights is None else data.weights / data.weights.mean()
    for first, second in combinations(range(data.n_classes), 2):
        rows = np.isin(data.labels, (first, second))
        peer = SVC(C=cost, gamma=gamma, tol=1e-6)
        peer.fit(features[rows], data.labels[rows] == first, weights[rows])
        vectors, coefficients, intercept = pair_of(svms, 0, first, second)
        assert coefficients.sum() == pytest.approx(0, abs=1e-4 * cost)
        assert dual_objective(vectors, coefficients, gamma) == pytest.approx(
            dual_objective(peer.support_vectors_, peer.dual_coef_[0], gamma), rel=1e-4
        )
        decisions = rbf_kernel(features, vectors, gamma) @ coefficients + intercept
        np.testing.assert_allclose(decisions, peer.decision_function(features), atol=0.02)


@settings(max_examples=40)
@given(
    st.integers(4, 150),
    st.integers(2, 4),
    st.integers(0, 1000),
    st.booleans(),
    st.sampled_from([0.03, 1.0, 30.0]),
    st.sampled_from([0.002, 0.1, 1.0, 8.0]),
)
def test_the_cpu_solver_reaches_libsvms_optimum(n_rows, n_classes, seed, weighted, cost, gamma):
    assert_solves_as_libsvm(Cpu(), blobs(n_rows, n_classes, seed, weighted), cost, gamma)


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "cost", "rows_each"),
    [(2, 2, 1.0, 8), (45, 3, 5.0, 8), (90, 2, 0.5, 8), (90, 2, 2.0, 1)],
)
def test_the_kernel_reaches_libsvms_optimum(cupy, monkeypatch, n_rows, n_classes, cost, rows_each):
    monkeypatch.setattr(smo, "ROWS_PER_GPU_THREAD", rows_each)
    with open_device("cuda") as gpu:
        assert_solves_as_libsvm(gpu, blobs(n_rows, n_classes, weighted=True), cost, 0.2)


def test_scikit_learns_solver_fills_the_same_layout(device_name):
    with open_device(device_name) as device:
        assert_solves_as_libsvm(device, blobs(80, 3, weighted=True), 2.0, 0.2, "sklearn")


@pytest.mark.gpu
@pytest.mark.parametrize("weighted", [False, True])
def test_cumls_solver_fills_the_same_layout(weighted):
    with cuml_svc(), open_device("cuda") as gpu:
        assert_solves_as_libsvm(gpu, blobs(80, 3, weighted=weighted), 2.0, 0.2, "cuml")


@pytest.mark.gpu
@pytest.mark.parametrize(("most_rows", "n_fits"), [(10**4, 3), (0, 10)])
def test_cuml_fits_only_the_largest_pairs_if_the_native_solver_can_help(
    monkeypatch, most_rows, n_fits
):
    monkeypatch.setattr(table_module, "MAX_BATCHED_ROWS", most_rows)
    data = blobs(50, 5)
    data = replace(data, labels=np.repeat(np.arange(5, dtype=np.int32), [4, 16, 6, 14, 10]))
    with svc_double() as cuml, open_device("cuda") as gpu:
        assert_solves_as_libsvm(gpu, data, 2.0, 0.2, "cuml")
    assert len(cuml.fits) == n_fits
    assert sorted(len(fit.y) for fit in cuml.fits)[-3:] == [24, 26, 30]


def test_a_problem_larger_than_the_row_cache():
    assert smo.CACHED_CELLS < 2500**2 / 2
    data = blobs(2500)
    with Cpu() as cpu:
        assert_solves_as_libsvm(cpu, replace(data, labels=np.roll(data.labels, 1)), 1.0, 1.0)


def test_rows_that_coincide_and_disagree(device_name):
    data = blobs(40)
    with open_device(device_name) as device:
        assert_solves_as_libsvm(device, replace(data, values=data.values[np.arange(40) % 7]), 3, 1)


def test_a_small_gamma_keeps_its_digits(device_name):
    exponents = -np.logspace(-12, 3, 400, dtype=np.float32).reshape(4, 100)
    with open_device(device_name) as device:
        cells = device.put(exponents.copy())
        device.run(apply_kernel, 4, 100, device.xp.zeros(100, np.float32), cells)
        np.testing.assert_allclose(to_host(cells), np.expm1(exponents.astype(float)), rtol=1e-6)


def test_iterations_are_capped(device_name, monkeypatch):
    monkeypatch.setattr(problems, "SPARE_ITERATIONS", 3)
    monkeypatch.setattr(problems, "ITERATIONS_PER_ROW", 0)
    with open_device(device_name) as device:
        svms = bag(device, blobs(60), [(100, 1)])[0]
    assert 2 <= len(svms.supports) <= 6
    assert svms.capped_costs == (100,)


def test_coefficients_that_are_not_finite_are_refused(monkeypatch):
    solve = smo.SmoSolver.solve

    def overflow(solver, given):
        solution = solve(solver, given)
        solution.coefficients[0] = np.nan
        return solution

    monkeypatch.setattr(smo.SmoSolver, "solve", overflow)
    with pytest.raises(FloatingPointError, match="not finite"):
        bag(Cpu(), blobs(20), [(1, 1)])


def test_a_matrix_for_each_sample_gives_the_same_members(device_name, monkeypatch):
    shared, features, _ = bag(Cpu(), blobs(60, 3), [(1, 0.3)], 3, 0.5)
    monkeypatch.setattr(table_module, "MAX_SHARED_ROWS", 0)
    with open_device(device_name) as device:
        own = bag(device, blobs(60, 3), [(1, 0.3)], 3, 0.5)[0]
    np.testing.assert_allclose(own.intercepts, shared.intercepts, atol=0.01)
    assert (own.predictions(Cpu(), features) == shared.predictions(Cpu(), features)).mean() > 0.98


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("most_vectors", [0, 10**6])
def test_votes_are_those_of_separate_svcs(device_name, monkeypatch, n_classes, most_vectors):
    monkeypatch.setattr(machines, "MAX_VECTORS", most_vectors)
    data = blobs(250, n_classes)
    svms, features, draws = bag(Cpu(), data, [(1, 0.1), (10, 0.1), (3, 1)], 8, 0.4)
    peers = (
        SVC(C=cost, gamma=gamma, break_ties=True).fit(features[drawn], data.labels[drawn])
        for (cost, gamma), drawn in zip(svms.settings, draws > 0, strict=True)
    )
    expected = np.array([peer.predict(features) for peer in peers])
    with open_device(device_name) as device:
        on_device, vote_counts = device.put(features), device.xp.zeros((250, n_classes), np.uint32)
        predictions = to_host(svms.predictions(device, on_device))
        units = device.xp.arange(250, dtype=np.int32)
        svms.add_votes(device, on_device, vote_counts, device.put(draws), units)
        vote_counts = to_host(vote_counts)
    assert (predictions == expected).mean() > 0.997
    votes = np.eye(n_classes, dtype=int)[predictions] * (draws == 0)[:, :, None]
    np.testing.assert_array_equal(vote_counts, VOTE * votes.sum(axis=0))


def test_a_soft_vote_is_the_squashed_decision(device_name):
    svms, features, _ = bag(Cpu(), blobs(100), [(1, 0.2)], soft=True)
    vectors, coefficients, intercept = pair_of(svms, 0, 0, 1)
    share = expit(SLOPE * (rbf_kernel(features, vectors, 0.2) @ coefficients + intercept))
    with open_device(device_name) as device:
        for members, expected in (svms, share), (svms.with_hard_votes(), share.round()):
            vote_counts = device.xp.zeros((100, 2), np.uint32)
            members.add_votes(device, device.put(features), vote_counts)
            probabilities = to_host(vote_counts) / VOTE
            np.testing.assert_allclose(probabilities, np.c_[expected, 1 - expected], atol=1e-4)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("n_drawn", [1, 2, 4])
def test_a_member_votes_only_for_classes_that_it_saw(device_name, soft, n_drawn):
    data = blobs(40, 5)
    with open_device(device_name) as device:
        svms, features, draws = bag(device, data, [(1, 0.3)], 6, n_drawn / 40, soft=soft)
        for member, drawn in enumerate(draws > 0):
            vote_counts = device.xp.zeros((40, 5), np.uint32)
            svms.part(member, member + 1).add_votes(device, device.put(features), vote_counts)
            assert set(np.flatnonzero(to_host(vote_counts).any(axis=0))) <= set(data.labels[drawn])
            np.testing.assert_allclose(to_host(vote_counts).sum(axis=1), VOTE, atol=3)


def test_parts_join_again_but_not_across_tables():
    svms = bag(Cpu(), blobs(60, 3), [(1, 0.3), (2, 1)], 5, 0.3)[0]
    parts = [svms.part(0, 2), svms.part(2, 3), svms.part(3, 9)]
    assert len(parts[1].vectors) == len(parts[1].supports)
    assert_same_arrays(Svms.concatenate(parts), svms)
    with pytest.raises(ValueError, match="different tables"):
        Svms.concatenate([svms, replace(svms, vectors=svms.vectors + 1)])


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("vectors", lambda array: array[:, :3]),
        ("vectors", lambda array: array * np.float32("nan")),
        ("vector_keys", lambda array: array[::-1]),
        ("vector_keys", lambda array: array + 2**32),
        ("supports", lambda array: array + 1),
        ("supports", lambda array: array[::-1]),
        ("support_offsets", lambda array: array + 1),
        ("coefficients", lambda array: array.astype(float)),
        ("intercepts", lambda array: array[:, :2]),
        ("settings", lambda array: -array),
    ],
)
def test_damage_is_noticed(field, damage):
    svms = bag(Cpu(), blobs(30, 3), [(1, 0.3)], 3, 0.5)[0]
    with pytest.raises(ValueError, match=r"SVM|support vector"):
        replace(svms, **{field: damage(getattr(svms, field))}).check(4, 3)


def test_only_heavy_tails_are_compressed(device_name):
    data = blobs(500)
    data.values[:, 1] = np.exp(3 * data.values[:, 1])
    data.values[:2, 2] = 1.7e308, -1.7e308
    data.values[:, 3] = np.arange(500) < 3
    with open_device(device_name) as device:
        transformer = Scaled.fit(device, data)
        features = to_host(transformer.transform(device, data.values))
    transformer.check(4)
    assert (transformer.widths > 0).tolist() == [False, True, True, True]
    np.testing.assert_allclose([features.mean(axis=0) + 1, features.std(axis=0)], 1, atol=1e-4)
    assert (
        np.diff(np.take_along_axis(features, data.values.argsort(axis=0), 0), axis=0) >= 0
    ).all()
    assert features[2:, 2].std() > 0.1
