"""A folder of Parquet files is one table, or an error that names the file."""

import datetime as dt
import pickle
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpu_ensembles.tables.options import ReadOptions, TableError
from gpu_ensembles.tables.parquet import list_files
from gpu_ensembles.tables.table_file import TableFile
from tests import commands
from tests.commands import written

run, table = commands.run, commands.table


def save(name, **columns):
    Path("parts", name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), Path("parts", name))


def cells():
    return TableFile("parts", ReadOptions()).read().cells


def test_files_come_in_natural_order_without_the_writers_own():
    for k in (10, 2, 1):
        save(f"part.{k}.parquet", x=[k])
    save("_temporary/part.0.parquet", x=[0])
    for name in ("_SUCCESS", "_metadata", ".part.1.parquet.crc"):
        Path("parts", name).touch()
    assert [Path(file).stem for file in list_files("parts")] == [f"part.{k}" for k in (1, 2, 10)]
    assert cells()["x"].to_pylist() == [1, 2, 10]


def test_harmless_differences_are_unified():
    codes = pa.array(["p"]).dictionary_encode()
    save("0", n=pa.array([1], pa.int32()), note=pa.nulls(1, pa.float64()), kind=codes, x=[None])
    save("1", x=pa.array([0.5], pa.float32()), kind=["q"], note=["hi"], n=[2**40])
    save("2", other=pa.array([], pa.string()))
    save("3", n=[3], note=[None], kind=codes, x=pa.nulls(1, pa.string()), __index_level_0__=[9])
    expected = {
        "n": [1, 2**40, 3],
        "note": [None, "hi", None],
        "kind": ["p", "q", "p"],
        "x": pa.array([None, 0.5, None], pa.float32()),
    }
    assert cells() == pa.table(expected)


def test_folder_names_give_a_column_as_typed():
    for k, code in enumerate(["007", "8", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"]):
        save(f"year=2024/code={code}/0.parquet", x=[k], year=[2024])
    assert cells().to_pydict() == {
        "x": [0, 1, 2, 3],
        "year": [2024] * 4,
        "code": ["007", "8", None, "a/b"],
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1]}, "b.parquet has 'y'"),
        ({"x": [1], "y": [1], "z": [1]}, "b.parquet has 'z'"),
        ({"x": ["one"], "y": [1]}, "'x' holds string in .*b.parquet, but int64"),
        (None, "b.parquet is damaged, or is not a table: Parquet"),
    ],
)
def test_errors_name_the_file(columns, message):
    save("a.parquet", x=[1], y=[2])
    if columns:
        save("b.parquet", **columns)
    else:
        Path("parts/b.parquet").write_text("x,y\n1,2\n")
    with pytest.raises(TableError, match=message):
        cells()


def test_an_empty_folder_and_a_delta_table_are_refused():
    Path("parts").mkdir()
    with pytest.raises(TableError, match="no rows of data in Parquet"):
        cells()
    save("_delta_log/0.checkpoint.parquet", x=[1])
    with pytest.raises(TableError, match="Delta"):
        cells()


def test_the_commands_take_a_folder_and_write_outside_it(run, table):
    table.astype({"code": "category"}).to_parquet("parts", partition_cols=["label"])
    fit = "fit parts --target label --method forest --members 15 --out"
    assert run(f"{fit} model --json")["classes"] == table["label"].value_counts().to_dict()
    run("predict model parts --out out.csv")
    truth = table.set_index("id")["label"][written()["id"]]
    assert (truth == written()["prediction"]).mean() > 0.9
    run("audit parts --target label --all --out out.parquet")
    assert sorted(pd.read_parquet("out.parquet")["id"]) == table["id"].tolist()
    run("compare parts --target label --methods plain-forest --noise 0 --folds 2")

    part = Path(list_files("parts")[0])
    for out in ("parts/model", "parts/label=NA/../new.parquet", part.relative_to(Path.cwd())):
        assert "part of the input" in run(f"{fit} {out}", 1)
    part.symlink_to(part.rename("elsewhere").absolute())
    assert "part of the input" in run(f"{fit} elsewhere", 1)


@pytest.mark.parametrize("way", ["file", "folder", "parts"])
def test_int96_timestamps_keep_their_year(way):
    times = [dt.datetime(9999, 12, 31, 23, 59, 59, 999999), dt.datetime(1, 1, 1), None]
    Path("parts").mkdir()
    pq.write_table(
        pa.table({"until": times}),
        "parts/0.parquet",
        row_group_size=1,
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    file = TableFile("parts/0.parquet" if way == "file" else "parts", ReadOptions())
    # Parts reach a cluster's workers pickled.
    parts = pickle.loads(pickle.dumps(file.split(1))) if way == "parts" else [file]
    assert [time for part in parts for time in part.read().cells["until"].to_pylist()] == times


def test_parts_span_files_and_number_their_rows_through():
    for k in range(5):
        save(f"kind={k // 2}/{k}.parquet", x=[2 * k + 1, 2 * k + 2])
    chunks = [part.read() for part in TableFile("parts", ReadOptions()).split(4)]
    assert [chunk.rows.tolist() for chunk in chunks] == [[1, 2, 3, 4], [5, 6, 7, 8], [9, 10]]
    assert chunks[1].cells.to_pydict() == {"x": [5, 6, 7, 8], "kind": ["1"] * 4}
    only_keys = TableFile("parts", ReadOptions()).chunks(["kind"])
    assert next(only_keys).cells["kind"].to_pylist() == list("0000111122")
