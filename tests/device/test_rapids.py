"""Working beside RAPIDS: RMM's allocator, and cuDF's containers."""

import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.data.alignment import select_rows
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.gpu import Gpu
from tests.cuml_double import cuml_double, replaced_modules
from tests.rmm_double import rmm_cupy_allocator


@pytest.fixture
def rapids():
    with cuml_double(free_bytes=2**20):
        yield sys.modules["cupy"], sys.modules["rmm"].mr


def test_cupys_pool_stands_in_for_rmms_default_while_we_work(rapids, monkeypatch):
    cupy, _ = rapids
    pool, releases = cupy.get_default_memory_pool(), []
    monkeypatch.setattr(pool, "free_all_blocks", lambda: releases.append(1))
    with Gpu() as gpu:
        with gpu, Gpu():
            pass
        assert (cupy.cuda.get_allocator(), releases) == (pool.malloc, [])
    assert (cupy.cuda.get_allocator(), releases) == (rmm_cupy_allocator, [1])
    with pytest.raises(ZeroDivisionError), Gpu():
        divmod(1, 0)
    assert cupy.cuda.get_allocator() is rmm_cupy_allocator


def test_a_users_rmm_pool_is_kept_and_counts_as_free(rapids, monkeypatch):
    cupy, mr = rapids
    monkeypatch.setattr(cupy.get_default_memory_pool(), "free_bytes", lambda: 2**25)
    pool = mr.PoolMemoryResource(mr.CudaMemoryResource(), 2**30)
    for resource in pool, mr.UpstreamResourceAdaptor(pool):
        mr.set_current_device_resource(resource)
        with Gpu() as gpu:
            assert cupy.cuda.get_allocator() is rmm_cupy_allocator
            assert gpu.free_bytes() == 2**30 + 2**20


def test_cupys_cached_blocks_count_only_while_its_pool_is_in_use(rapids, monkeypatch):
    cupy, _ = rapids
    monkeypatch.setattr(cupy.get_default_memory_pool(), "free_bytes", lambda: 2**25)
    with Gpu() as gpu:
        assert gpu.free_bytes() == 2**25 + 2**20
        # As when cuML is first imported in the middle of a fit.
        cupy.cuda.set_allocator(rmm_cupy_allocator)
        assert gpu.free_bytes() == 2**20


class CudfSeries:
    """Like cuDF's, it goes to the host only when asked by name."""

    def __init__(self, values):
        self._series = pd.Series(values)
        self.iloc, self.index, self.dtype = None, self._series.index, self._series.dtype

    def __len__(self):
        return len(self._series)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def to_pandas(self):
        return self._series


@pytest.fixture
def cudf():
    module = ModuleType("cudf")
    module.Series = CudfSeries
    module.DataFrame, module.Index = type("DataFrame", (), {}), type("Index", (), {})
    with replaced_modules({"cudf": module}):
        yield module


def test_a_cudf_series_comes_to_the_host(cudf):
    np.testing.assert_array_equal(to_host(cudf.Series([1.5, None])), [1.5, np.nan])
    for confirmed in [False, True, False, True], [1, 3]:
        mask = select_rows(cudf.Series(confirmed), pd.RangeIndex(4), 4, "confirmed")
        assert mask.tolist() == [False, True, False, True]


def test_a_model_is_scored_on_cudf_labels_and_weights(cudf):
    model = SubsampledForestClassifier(3, sampling_rate=1, replace=False).fit([[0], [1]], [0, 1])
    assert model.score([[0], [1]], cudf.Series([0, 0]), cudf.Series([3, 1])) == 0.75
