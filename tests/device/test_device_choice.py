import multiprocessing
import sys

import pytest

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.device.choice import (
    GPU_WORTHWHILE_WORK,
    DeviceError,
    choose_device,
    count_threads,
    why_no_gpu,
)
from gpu_ensembles.device.gpu import _load_module
from tests.devices import HAS_GPU, emulator


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    why_no_gpu.cache_clear()
    yield
    why_no_gpu.cache_clear()


def test_auto_takes_a_gpu_only_for_a_job_that_gains(cupy):
    assert choose_device("auto", 1, None, GPU_WORTHWHILE_WORK).name == "cuda:0"
    assert choose_device("auto", 1, None, 1000).name == "cpu"
    assert choose_device("auto", 1, cupy.zeros(1), 1000).name == "cuda:0"


def test_without_cupy_auto_falls_back_and_cuda_says_what_to_install(no_cupy):
    assert choose_device("auto", 1, None, 1e12).name == "cpu"
    with pytest.raises(DeviceError, match=r"CuPy is not installed.*cuda13"):
        choose_device("cuda", 1, None, 1e12)


def test_a_gpu_that_cannot_compile_is_not_used(monkeypatch):
    def refuse(**options):
        raise OSError("libnvrtc.so not found")

    with emulator() as cupy:
        monkeypatch.setattr(cupy, "RawModule", refuse)
        _load_module.cache_clear()
        why_no_gpu.cache_clear()
        assert choose_device("auto", 1, None, 1e12).name == "cpu"
        assert "libnvrtc.so not found" in why_no_gpu(0)


def test_a_gpu_that_is_not_there_is_named(cupy):
    with pytest.raises(DeviceError, match="no GPU number 99"):
        choose_device("cuda:99", 1, None, 0)


def test_a_model_fitted_on_a_gpu_predicts_without_one(noisy_table, request):
    X, y = noisy_table[0][:100], noisy_table[1][:100]
    with emulator():
        forest = SubsampledForestClassifier(3, sampling_rate=1, device="cuda").fit(X, y)
        expected = forest.predict(X).tolist()
    request.getfixturevalue("no_cupy")
    assert forest.predict(X).tolist() == expected


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_GPU, reason="only real CUDA breaks under fork")
def test_a_forked_child_predicts_on_the_cpu(noisy_table):
    X, y = noisy_table[:2]
    forest = SubsampledForestClassifier(5, device="cuda").fit(X, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(forest.predict, (X,)).get(60).tolist() == forest.predict(X).tolist()


def test_n_jobs_counts_as_in_scikit_learn():
    assert count_threads(3) == 3
    assert count_threads(None) == count_threads(-1)
    assert count_threads(-2) == max(1, count_threads(-1) - 1)
