"""The command that names the benchmarks."""

import re

import pytest

from benchmarks.__main__ import BENCHMARKS, main
from benchmarks.harness import ROOT


def help_of(capsys, *words):
    with pytest.raises(SystemExit) as stop:
        main([*words, "--help"])
    assert stop.value.code == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_is_listed_and_has_its_own_help(capsys, name):
    assert re.search(rf"^ +{name}\s", help_of(capsys), re.MULTILINE)
    assert f"python -m benchmarks {name} [-h]" in help_of(capsys, name)


def test_the_docs_name_real_benchmarks_and_options(capsys):
    text = "\n".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    commands = re.findall(r"python -m benchmarks ([a-z][-\w]*)([^`#\n]*)", text)
    assert commands
    for name, rest in commands:
        assert set(re.findall(r"--[-\w]+", rest)) <= set(
            re.findall(r"--[-\w]+", help_of(capsys, name))
        )


def test_a_part_that_fails_does_not_stop_the_next(monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.speed.classical.PlainCommittee", None)
    assert main(["classical", "--scale", "0", "--only", "committee", "bayesian_voting"]) == 1
    assert "BayesianVoting" in capsys.readouterr().out.partition("committee: FAILED")[2]
