"""Large copies are right on any stream. The emulator objects to a missing wait."""

import numpy as np
import pytest

from gpu_ensembles.data.converted import Converted
from gpu_ensembles.device import arrays, staging
from gpu_ensembles.device.gpu import Gpu
from tests.devices import assert_same_arrays, emulator

TABLE = np.arange(7007, dtype=np.float32).reshape(-1, 7)
LAYOUTS = {
    "C": TABLE,
    "Fortran": np.asfortranarray(TABLE),
    "strided": TABLE[::-2, ::2],
    "one column": TABLE[:, :1],
    "converted": Converted(TABLE.astype(np.int16), np.dtype(np.float64)),
}


@pytest.fixture
def gpu(cupy, monkeypatch):
    monkeypatch.setattr(arrays, "LARGE_COPY_BYTES", 1000)
    monkeypatch.setattr(staging, "PIECE_BYTES", 512)
    with Gpu() as device, cupy.cuda.Stream(non_blocking=True):
        yield device


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_pieces_make_up_the_table(gpu, layout):
    table = LAYOUTS[layout]
    spans, pieces = zip(*gpu.pieces(table), strict=True)
    assert len(pieces) > 5
    assert [span.start for span in spans[1:]] == [span.stop for span in spans[:-1]]
    assert_same_arrays(np.concatenate([piece.get() for piece in pieces]), table[:])


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_table_on_another_gpu_comes_in_pieces(monkeypatch, order):
    monkeypatch.setattr(staging, "PIECE_BYTES", 512)
    with emulator(n_devices=2) as cupy:
        table = cupy.asarray(TABLE.copy(order))
        with Gpu(1) as second:
            pieces = [piece for _, piece in second.pieces(table)]
            assert_same_arrays(cupy.concatenate(pieces).get(), TABLE)


def test_stopping_early_leaves_no_copy_under_way(gpu):
    assert_same_arrays(next(gpu.pieces(TABLE))[1].get(), TABLE[:18])


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float64])
@pytest.mark.parametrize("shape", [(1024,), (1001, 3), (5, 31, 9)])
def test_a_large_array_goes_up_and_comes_back(gpu, dtype, shape):
    values = np.random.RandomState(0).randint(200, size=shape).astype(dtype)
    assert_same_arrays(arrays.to_host(gpu.put(values) + 1), values + 1)
