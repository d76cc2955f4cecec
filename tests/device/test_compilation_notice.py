import gc
import importlib
import sys

import numba
import pytest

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


@pytest.mark.parametrize("was_enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was_even_if_it_fails(was_enabled):
    broken = kernels.compiled(lambda x: x.no_such_attribute)
    (gc.enable if was_enabled else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            broken(1)
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()
