"""Kernel ridge on a GPU, which avoids float64, against float64."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.kernel_ridge import fit_ridges, kernel
from gpu_ensembles.learners.members import VOTE
from tests.devices import open_device


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_laplacian_kernel_keeps_its_digits_near_a_centre(device_name, order):
    random = np.random.RandomState(0)
    centres = random.normal(size=(30, 20)).astype(np.float32)
    shifts = np.append(0, np.logspace(-6, 0.5, 59))[:, None] * random.normal(size=(60, 20))
    rows = np.asarray(centres[np.arange(60) % 30] + shifts, np.float32, order)
    with open_device(device_name) as device:
        values = to_host(kernel(device, device.put(rows), device.put(centres), 15.0, True))
    np.testing.assert_allclose(values, np.exp(-cdist(rows, centres) / 15), atol=5e-7, rtol=0)


@pytest.mark.parametrize("is_laplacian", [False, True])
def test_a_gpu_votes_as_the_cpu_does_up_to_rounding(cupy, is_laplacian):
    random = np.random.RandomState(0)
    X = random.normal(size=(500, 5)).astype(np.float32)
    targets = np.eye(2, dtype=np.float32)[(X[:, 0] * X[:, 1] > random.normal(size=500)) * 1]
    weights, counts, left_out = np.ones(500, np.float32), [], []
    [fit] = fit_ridges(Cpu(), X, X[:250], 12.0, is_laplacian, targets, weights, None, [0.01])
    for name in "cpu", "cuda":
        with open_device(name) as device:
            vote_counts = device.xp.zeros((500, 2), np.uint32)
            fit.member.add_votes(device, device.put(X), vote_counts)
            counts.append(to_host(vote_counts) / VOTE)
            rows, *labels = map(device.put, (X, targets, weights))
            [own] = fit_ridges(device, rows, rows[:250], 12.0, is_laplacian, *labels, None, [1])
            left_out.append(to_host(own.votes) / VOTE)
    np.testing.assert_allclose(*counts, atol=2e-4)
    np.testing.assert_allclose(*left_out, atol=2e-4)
