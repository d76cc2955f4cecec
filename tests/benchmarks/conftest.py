import pytest

from benchmarks.__main__ import main
from benchmarks.harness import REPORTED


@pytest.fixture
def run_benchmark(monkeypatch, capsys):
    """Runs the command, with one run for each timing, and returns what it printed."""
    monkeypatch.setattr("benchmarks.harness.MAX_RUNS", 1)

    def run(words, *arguments):
        REPORTED.clear()
        assert not main([*words.split(), *map(str, arguments)])
        printed = capsys.readouterr().out
        assert "FAILED" not in printed
        return printed

    return run
