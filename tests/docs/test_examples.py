"""The README's and the manual's examples, each page from top to bottom in a folder of its own."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from gpu_ensembles.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WRITERS = {
    ".csv": pd.DataFrame.to_csv,
    ".xlsx": pd.DataFrame.to_excel,
    ".parquet": pd.DataFrame.to_parquet,
}


def examples(page):
    """Each block's language and code, padded so that a traceback gives the page's line."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        yield block[1], "\n" * text.count("\n", 0, block.start(2)) + block[2]


def commands(code):
    """Ours only, since the others install, test or benchmark; and none that names a cluster."""
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())
    ours = (words[1:] for words in lines if words[:1] == ["gpu-ensembles"])
    return [words for words in ours if "--scheduler" not in words]


def make_inputs(all_commands):
    """The tables that the commands read, with every column that any of them names."""
    random = np.random.RandomState(0)
    table = pd.DataFrame({"size": random.rand(150).round(3), "kind": random.choice([*"abc"], 150)})
    for words in all_commands:
        for place, word in enumerate(words):
            values = takewhile(lambda value: value[0] != "-", words[place + 1 :])
            if word == "--target":
                table[next(values)] = np.where(table["size"] > 0.5, "yes", "no")
            elif word in ("--group", "--drop", "--keep", "--categorical", "--id"):
                table = table.assign(**{name: random.randint(30, size=150) for name in values})
    for words in all_commands:
        for path in map(Path, takewhile(lambda word: word[0] != "-", words)):
            if path.suffix in WRITERS and not path.exists():
                WRITERS[path.suffix](table, path, index=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    blocks, names = list(examples(page)), {"__name__": "example"}
    make_inputs([each for kind, code in blocks if kind == "sh" for each in commands(code)])
    for kind, code in blocks:
        if kind == "python":
            exec(compile(code, page, "exec"), names)
        else:
            for words in commands(code):
                assert main(words) == 0, words
    pyplot.close("all")
