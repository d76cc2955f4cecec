"""These tests import the real cuML, which is slow and swaps CuPy's allocator for the process.

So they are collected only when this folder is named: `pytest tests/real_cuml`. They need no GPU.
"""

from pathlib import Path

HERE = Path(__file__).parent


def pytest_ignore_collect(config):
    named = (config.invocation_params.dir / each.partition("::")[0] for each in config.args)
    return None if any(path.resolve().is_relative_to(HERE.resolve()) for path in named) else True
