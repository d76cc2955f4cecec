"""`doctor`'s check of cuML. The child process finds a `cuml.py` that each test writes."""

import json
import os
from pathlib import Path

import pytest

from gpu_ensembles.cli import cuml_check, doctor, main
from gpu_ensembles.cli.outcome import Outcome

ROOT = Path(__file__).parents[2]
DOUBLE = """
import sys
del sys.modules["cuml"]
from unittest import mock
# The test helpers look for a GPU and a real cuML, which would import this file again.
with mock.patch("gpu_ensembles.training.engines.why_no_cuml", lambda: "absent"):
    from tests import cuml_svc_double
sys.context = cuml_svc_double.svc_double()
cuml = sys.context.__enter__()
print("a line of cuML's log", end="")
"""
UPSIDE_DOWN_SVM = """
fit = cuml.svm.SVC.fit
cuml.svm.SVC.fit = lambda self, X, y, sample_weight: fit(self, X, 1 - y, sample_weight)
"""


@pytest.fixture
def install_cuml(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    monkeypatch.setattr(doctor, "_check_device", lambda _: Outcome([], {"devices_agree": True}))
    return (tmp_path / "cuml.py").write_text


@pytest.mark.gpu
def test_a_sound_forest_passes_and_a_wrong_svm_fails(install_cuml, capsys):
    install_cuml(DOUBLE + UPSIDE_DOWN_SVM)
    assert main(["doctor", "--json"]) == 1
    check = json.loads(capsys.readouterr().out)["cuml"]
    assert check["reason"] == "cuML's SVM did not match the native one", check
    assert check["fits"]["forest"]["cuml"] > 0.9 > 0.2 > check["fits"]["SVM"]["cuml"]


@pytest.mark.gpu
def test_a_sound_cuml_passes(install_cuml, capsys):
    install_cuml(DOUBLE)
    assert main(["doctor"]) == 0
    block = capsys.readouterr().out.split("```")[1]
    assert "cuML check passed" in block
    assert block.count("of predictions agree") == 2


@pytest.mark.skipif(os.name != "posix", reason="cuML runs only on Linux")
def test_a_crash_is_reported_with_its_stage(install_cuml, capsys):
    install_cuml(
        "import os, resource\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "os.write(2, b'terminate called\\n')\nos.abort()"
    )
    assert main(["doctor"]) == 1
    block = capsys.readouterr().out.split("```")[1]
    assert "FAILED: the process was ended by signal 6 while importing cuML" in block
    assert "terminate called" in block


def test_a_check_that_hangs_is_stopped(install_cuml, monkeypatch):
    install_cuml("import time\ntime.sleep(60)")
    monkeypatch.setattr(cuml_check, "TIMEOUT_SECONDS", 0.05)
    assert "was stopped after" in cuml_check.check_cuml(0)["reason"]


def test_a_cuml_that_cannot_be_used_is_explained(install_cuml, capsys):
    install_cuml("__version__ = '25.10.00'")
    assert main(["doctor"]) == 0
    assert "cuML check not run: cuML 25.10.00 is too old" in capsys.readouterr().out
    assert main(["doctor", "--device", "cpu"]) == 0
    assert "cuML" not in capsys.readouterr().out
