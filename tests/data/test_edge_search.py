"""The search for a value's bin, against NumPy's."""

import numpy as np
import pytest

from gpu_ensembles.data.bin_edges import MAX_EDGES
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.device.cpu import Cpu


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_number_of_edges_is_searched_as_numpy_does(dtype):
    rng = np.random.RandomState(0)
    for n_edges in range(MAX_EDGES + 2):
        edges = np.sort(rng.randn(2, n_edges).astype(dtype))
        near = [np.nextafter(edges, dtype(way)) for way in (-9, 9)]
        values = np.hstack([edges, *near, np.array([[-1e30, 1e30]] * 2, dtype)]).T
        expected = [np.searchsorted(edges[column], values[:, column]) for column in range(2)]
        assert np.array_equal(Binner.of_edges(edges).transform(Cpu(), values).T, expected)
