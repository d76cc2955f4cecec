"""Fixtures for running the commands in a folder that holds a small table."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

from gpu_ensembles.cli import main


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    size = random.uniform(0, 10, 120).round(2)
    table = pd.DataFrame(
        {
            "id": [f"{i:04d}" for i in range(120)],
            "size": size,
            "code": random.choice(["007", "NA", "x"], 120),
            "day": [f"{1 + i % 28:02d}/03/2024" for i in range(120)],
            "label": np.where(size > 5, "NA", "-1"),
        }
    )
    table.to_csv("train.csv", index=False)
    table.to_csv("new.csv", index=False)
    return table


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr()
        out, err = capsys.readouterr()
        if status and not out:
            assert len([line for line in err.splitlines() if not line.startswith("note:")]) == 1
        return json.loads(out) if "--json" in command else out + err

    return run


def written():
    with open("out.csv", newline="", encoding="utf-8") as file:
        return {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
