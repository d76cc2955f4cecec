"""A small file must not take the machine's memory."""

import gzip
import io
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from gpu_ensembles.data import limits
from gpu_ensembles.tables import options, workbook
from gpu_ensembles.tables.options import ReadOptions, TableError
from gpu_ensembles.tables.table_file import TableFile
from tests import commands
from tests.tables import test_table_files
from tests.tables.test_table_files import parquet

read, run, table = test_table_files.read, commands.run, commands.table

LIMIT = 10**6


def with_cells(cells, sheet_name="data", **settings):
    """A workbook with a table of 30 rows, and these cells on the same sheet or another."""
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, settings) as book:
        sheet = book.add_worksheet("data")
        for i, row in enumerate([("x", "label"), *((i % 7, "ab"[i % 2]) for i in range(30))]):
            sheet.write_row(i, 0, row)
        sheet = book.get_worksheet_by_name(sheet_name) or book.add_worksheet(sheet_name)
        for place, value in cells.items():
            sheet.write(place, value, book.add_format({"bold": True}))
    return out.getvalue()


@pytest.mark.parametrize(
    "cells", [{"XFD4000": " "}, {"B1048576": "a"}, {"ZZ9000": 1, "XFD1048576": "=1+1"}]
)
@pytest.mark.parametrize("sheet_name", ["data", "notes"])
@pytest.mark.parametrize("inline_text", [False, True])
def test_stray_cells_never_reach_the_workbook_reader(read, cells, sheet_name, inline_text):
    content = with_cells(cells, sheet_name, constant_memory=inline_text)
    cleaned = workbook._without_stray_cells(Path("table"), content, [])
    book = CalamineWorkbook.from_filelike(io.BytesIO(cleaned))
    sheet = book.get_sheet_by_name(sheet_name, load_merged_cells=False)
    assert sheet.end == ((30, 1) if sheet_name == "data" else None)
    found = read(content)
    assert found.features.to_pydict() == {"x": [i % 7 for i in range(30)]}
    assert all(place in found.notes[0] for place in cells)


def test_nearer_cells_and_mere_formats_are_left_alone(read):
    found = read(with_cells({"A5000": 3, "B5000": "a", "XFD1048576": None}))
    assert (found.rows[-1], found.notes) == (5000, [])


def test_a_block_of_far_cells_is_not_dropped(read):
    with pytest.raises(TableError, match="far from the rest: 'B900000'"):
        read(with_cells({f"B{900_000 + i}": "a" for i in range(200)}))


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(options, "max_unpacked_bytes", lambda: LIMIT)


LARGE = {
    "csv": lambda: gzip.compress(b"x,label\n" + "1,é\n2,b\n".encode() * LIMIT),
    "joined": lambda: gzip.compress(b"x,label\n") + gzip.compress(b"1,a\n2,b\n" * 1000) * 200,
    "json": lambda: gzip.compress(b'{"x": 1, "label": "a"}\n' * 10**5),
    "one line": lambda: gzip.compress(b"x" * 2 * LIMIT),
    "xlsx": lambda: with_cells({f"C{i}": f"{i:30000}" for i in range(1, 50)}),
    "parquet": lambda: parquet({"x": np.zeros(LIMIT), "label": np.arange(LIMIT) % 2}),
}


@pytest.mark.usefixtures("small_memory")
@pytest.mark.parametrize("form", LARGE)
def test_a_file_that_unpacks_to_too_much_is_refused(read, form):
    with pytest.raises(TableError, match="unpacks to more than 1 MB"):
        read(LARGE[form]())


@pytest.mark.usefixtures("small_memory")
def test_the_refusal_does_not_wait_for_the_end_of_the_file(read):
    with pytest.raises(TableError, match="unpacks"):
        read(LARGE["csv"]()[:-100])


@pytest.mark.usefixtures("small_memory")
def test_predict_is_limited_only_in_what_it_holds_at_once(run, table):
    run("fit train.csv --target label --method forest --members 5 --out model")
    long = table.assign(remark="w" * 20_000)
    long.to_csv("new.csv.gz")
    assert run("predict model new.csv.gz --out out.csv --json")["rows"] == 120
    long.to_json("new.json.gz")
    assert "unpacks" in run("predict model new.json.gz --out out.csv", 1)
    Path("line.gz").write_bytes(LARGE["one line"]())
    with pytest.raises(TableError, match="unpacks"):
        TableFile("line.gz", ReadOptions(), streamed=True)


@pytest.mark.parametrize(("setting", "limited"), [("4000\n", True), ("max\n", False)])
def test_a_container_lowers_the_limit(monkeypatch, setting, limited):
    Path("memory.max").write_text(setting)
    monkeypatch.setattr(limits, "_CGROUP_LIMITS", ["absent", "memory.max"])
    assert (limits.max_unpacked_bytes.__wrapped__() == 1000) == limited
