import numba
import numpy as np
import pytest
from scipy import stats

from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.hashing import random_bits, random_keys
from gpu_ensembles.training.sampling import Sampler
from tests.devices import open_device


def row_weights(device_name, n_rows, n_members, rate, **options):
    """Each member's weight for each row, unpacked from the entries."""
    labels = (np.arange(n_rows) % 3).astype(np.int32)
    with open_device(device_name) as device:
        keys = random_keys(0, "rows", range(n_members))
        samples = Sampler(device, labels, **options).draw(keys, rate).samples
        entries = to_host(samples.entries).astype(np.int64)
    members, rows = np.repeat(np.arange(n_members), np.diff(samples.offsets)), entries >> 32
    assert np.array_equal(entries & 0xFFF, labels[rows])
    assert (np.diff(members * n_rows + rows) > 0).all()
    weights = np.zeros((n_members, n_rows), np.int64)
    weights[members, rows] = entries >> 12 & 0xFFFFF
    assert np.count_nonzero(weights) == len(entries)
    return weights


def test_the_hash_is_splitmix64():
    # The generator's published first outputs for seed 1234567.
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    generator = numba.njit(random_bits)
    assert [generator(np.uint64(1234567), position) for position in range(3)] == expected


@pytest.mark.parametrize("rate", [0.001, 0.3, 1, 2.5])
def test_a_bootstrap_has_its_size_and_its_share_of_distinct_rows(device_name, rate):
    weights = row_weights(device_name, 5000, 8, rate)
    assert (weights.sum(axis=1) == round(5000 * rate)).all()
    assert (weights > 0).mean() == pytest.approx(1 - np.exp(-rate), abs=0.01)


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("n_rows", [2, 7, 65, 300])
def test_every_row_is_equally_likely(n_rows, replace):
    counts = row_weights("cpu", n_rows, 4000, 0.5, replace=replace).sum(axis=0)
    assert stats.chisquare(counts).pvalue > 1e-3


def test_without_replacement_every_subset_is_equally_likely():
    weights = row_weights("cpu", 6, 6000, 0.5, replace=False)
    assert (weights.sum(axis=1) == 3).all()
    assert weights.max() == 1
    _, counts = np.unique(weights, axis=0, return_counts=True)
    assert len(counts) == 20
    assert stats.chisquare(counts).pvalue > 1e-3


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.array([1, 0, 0.5, 0.1, 0, 0.25, 1e-300])
    counts = row_weights("cpu", 7, 4000, 1, weights=weights).sum(axis=0)
    drawn = weights > 1e-9
    assert not counts[~drawn].any()
    expected = counts.sum() * weights[drawn] / weights.sum()
    assert stats.chisquare(counts[drawn], expected).pvalue > 1e-3


def test_without_replacement_weights_scale_the_rows():
    weights = np.array([1, 0, 0.5, 0.125, 1e-300])
    drawn = row_weights("cpu", 5, 1, 1, weights=weights, replace=False)[0]
    assert drawn / drawn[0] == pytest.approx(weights, abs=1e-4)
    assert np.array_equal(drawn > 0, weights > 0)


@pytest.mark.parametrize("replace", [True, False])
def test_whole_groups_are_in_or_out(device_name, replace):
    groups = np.random.RandomState(0).permutation(np.arange(200) % 40).astype(np.int32)
    weights = row_weights(device_name, 200, 20, 0.5, groups=groups, replace=replace)
    by_group = weights[:, np.argsort(groups)].reshape(20, 40, 5)
    assert (by_group == by_group[:, :, :1]).all()
    assert (by_group[:, :, 0].sum(axis=1) == 20).all()


def test_with_groups_a_rows_mean_weight_follows_its_own():
    groups = np.array([0, 0, 0, 1, 2, 2, 3], np.int32)
    weights = np.array([1, 0.2, 0, 0.5, 0.1, 0.3, 0])
    totals = row_weights("cpu", 7, 20_000, 1, groups=groups, weights=weights).sum(axis=0)
    assert totals / totals[0] == pytest.approx(weights, rel=0.03)


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("grouped", [True, False])
def test_both_devices_draw_the_same_samples(cupy, replace, weighted, grouped):
    rng = np.random.RandomState(0)
    options = {
        "replace": replace,
        "weights": rng.rand(4500) * (rng.rand(4500) < 0.8) if weighted else None,
        "groups": rng.randint(900, size=4500).astype(np.int32) if grouped else None,
    }
    on_cpu, on_gpu = (row_weights(name, 4500, 3, 0.4, **options) for name in ("cpu", "cuda"))
    assert np.array_equal(on_cpu, on_gpu)
