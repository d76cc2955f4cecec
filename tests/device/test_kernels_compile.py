"""NVRTC needs no GPU, and proves that each kernel is valid CUDA for old and new cards."""

from pathlib import Path

import pytest

import gpu_ensembles
from gpu_ensembles.device.gpu import C_TYPES, COMPILE_OPTIONS, kernel_source

pytest.importorskip("cuda.bindings.nvrtc")

from tests.cuda_emulator.nvrtc import compile_for

SOURCES = sorted(Path(gpu_ensembles.__file__).resolve().parent.rglob("*.cu"))


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_compiles(source, architecture):
    for real in C_TYPES.values() if "real" in source.read_text() else ["float"]:
        options = (*COMPILE_OPTIONS, f"-DREAL={real}")
        assert compile_for(kernel_source(source), options, architecture).startswith(b"\x7fELF")
