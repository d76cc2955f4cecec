import importlib
import sys

import numba

from gpu_ensembles.device import kernels

SOURCE = (
    "from gpu_ensembles.device.kernels import compiled\n@compiled\ndef same(x):\n    return x\n"
)


def test_compiling_is_announced_once_and_loading_the_cache_is_not(tmp_path, monkeypatch, capsys):
    (tmp_path / "fresh_loop.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)

    def said_in_a_new_process():
        monkeypatch.setattr(kernels._notice, "is_given", False)
        assert numba.njit(lambda: 1)() == 1
        same = importlib.import_module("fresh_loop").same
        assert (same(1), same(2.5)) == (1, 2.5)
        del sys.modules["fresh_loop"]
        return capsys.readouterr().err.splitlines()

    [line] = said_in_a_new_process()
    assert "only once" in line
    assert said_in_a_new_process() == []
