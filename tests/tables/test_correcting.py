"""`correct` changes the reviewed cells, and nothing else in the file."""

import csv
import gzip
import io
import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from gpu_ensembles.tables.correcting.corrections import Corrections
from gpu_ensembles.tables.correcting.delimited import delimited_edits
from gpu_ensembles.tables.correcting.text import write_edited
from gpu_ensembles.tables.options import ReadOptions
from gpu_ensembles.tables.text_file import TextFile
from tests import commands

run = commands.run


@pytest.fixture
def correct(run, tmp_path, monkeypatch):
    """Takes reviews as (row, given, reviewed label), and writes the copy to `fixed`."""
    monkeypatch.chdir(tmp_path)

    def correct(reviews, options="", status=0):
        with open("r.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("row", "given", "reviewed_label"), *reviews])
        said = run(f"correct table --target label --reviewed r.csv --out fixed {options}", status)
        assert Path("fixed").exists() == (status == 0)
        return said

    return correct


@pytest.mark.parametrize(
    ("mark", "codec", "options"),
    [
        (b"", "utf-8", ""),
        (b"\xef\xbb\xbf", "utf-8", ""),
        (b"\xff\xfe", "utf-16-le", ""),
        (b"\xfe\xff", "utf-16-be", ""),
        (b"", "cp1252", "--encoding cp1252"),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_keeps_every_other_byte(correct, mark, codec, options, pack):
    text = (
        'Café sales\r\n\r\nnote;label;price\r\n"two\nlines; ""é""";{};1,50\r\n'
        'b;"Thé; vert";007\r\n\r\nc;{};2,0\nd;Café;3\r\nnote;label;price\r\ne;Café;4\r\nf;{};5\r\n'
        "g;{};6"
    )
    Path("table").write_bytes(pack(mark + text.format("Café", "CAFÉ", "", "Café").encode(codec)))
    reviews = [(4, "Café", "thé; VERT"), (7, "Café", "café"), (11, "", "café")]
    correct([*reviews, (12, "Café", "(wrong)")], options)
    written = Path("fixed").read_bytes()
    assert (written if pack is bytes else gzip.decompress(written)) == mark + text.format(
        '"Thé; vert"', "CAFÉ", "Café", ""
    ).encode(codec)


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ('x,label\n1,"a"\n2,"b"\n3,{}\n4,{}\n5,{}\n', ['"a"', '"b"', '"c d"', '""']),
        ("x, label\n1, a\n2, b\n3,{}\n4,{}\n5,{}\n", [" a", " b", "c d", ""]),
        ("x  label\n 1   a\n 2   b\n 3   {}\n 4   {} \n 5   {}\n", ["a", "b", '"c d"', '""']),
        (
            "x,label\n'1,1','a'\n'2,2','b'\n'3,3',{}\n'4',{}\n'5',{}\n",
            ["'a'", "'b'", "'c d'", "''"],
        ),
    ],
)
def test_a_label_is_quoted_and_padded_as_the_others_are(correct, text, cells):
    Path("table").write_text(text.format(*[cells[0]] * 3))
    correct([(4, "a", "b"), (5, "a", "(new) c d"), (6, "a", "(wrong)")])
    assert Path("fixed").read_text() == text.format(*cells[1:])


def test_a_code_page_keeps_its_second_code_for_a_character_and_refuses_what_it_lacks(correct):
    content = b"name,label\n\xfb\xfc,a\n\xee\xe0,b\n\xfb\xfc,%s\n"
    Path("table").write_bytes(content % b"a")
    assert "cannot hold 'ñ', for row 4" in correct([(4, "a", "(new) ñ")], "--encoding cp932", 1)
    correct([(4, "a", "b")], "--encoding cp932")
    assert Path("fixed").read_bytes() == content % b"b"


def test_classes_that_are_one_number_need_their_exact_spelling(correct):
    Path("table").write_text("x,label\n1,2.1\n2,2.10\n3,7\n")
    assert "row 4: '2,1' is none" in correct([(4, "7", "2,1")], status=1)
    assert "can confuse the labels '2.1', '2.10'" in correct([(4, "7", "2.10")])
    assert Path("fixed").read_text().endswith("3,2.10\n")


CELLS = st.text("a,;\"' \\\n\ré", max_size=4)


@settings(
    max_examples=100, suppress_health_check=list(HealthCheck), deadline=None, derandomize=True
)
@given(
    rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=2, max_size=4),
    position=st.integers(0, 2),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    escape=st.sampled_from([None, "\\"]),
)
def test_an_edit_equals_writing_the_corrected_rows(tmp_path, rows, position, quoting, escape):
    def content():
        dialect = {"quoting": quoting, "escapechar": escape, "doublequote": not escape}
        csv.writer(text := io.StringIO(), delimiter=";", **dialect).writerows(rows)
        return text.getvalue().encode()

    (tmp_path / "table").write_bytes(content())
    file = TextFile(tmp_path / "table", ReadOptions(encoding="utf-8"), False, [])
    file.set_dialect(";", escape=escape)
    label = rows[-1][position] = rows[0][position]
    edits = delimited_edits(file, position, Corrections({len(rows): label}, {label: 1}))
    write_edited(file, edits, tmp_path / "fixed")
    assert (tmp_path / "fixed").read_bytes() == content()


@pytest.mark.parametrize(
    ("one", "other", "new"),
    [('"\\u00e9"', '"b"', '"7"'), ("1.0", "2.0", "7"), ('"1"', '"2"', '"7"')],
)
@pytest.mark.parametrize("is_array", [False, True])
def test_json_keeps_every_other_byte(correct, one, other, new, is_array):
    def content(*labels):
        lines = [f'{{"x":1.50, "o": {{"label": "}}"}}, "label" : {each}}}' for each in labels[:-1]]
        lines.append(f'{{"x": 1e3{labels[-1]}}}')
        return "[\n " + ",\n ".join(lines) + "\n]" if is_array else "\r\n".join(lines)

    Path("table").write_bytes(content(one, other, other, other, other, "").encode())
    a, b = str(json.loads(one)), str(json.loads(other))
    correct([(3, b, a), (4, b, "(wrong)"), (5, b, "(new) 7"), (6, "", a)])
    expected = content(one, other, one, "null", new, f', "label": {one}')
    assert Path("fixed").read_bytes() == expected.encode()


def test_a_nested_label_is_corrected(correct):
    line = '{"x": 1, "y": {"z": 2, "label": "%s"}}\n'
    Path("table").write_text(line % "a" + line % "b" + line % "b")
    correct([(3, "b", "a")], "--target y.label")
    assert Path("fixed").read_text() == line % "a" + line % "b" + line % "a"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("@relation r\n@attribute x real\n@attribute label {a,b}\n@data\n1,a\n2,b\n", "it is ARFF"),
        ('{"x": [1, 2], "label": ["a", "b"]}', "only lines and an array of records"),
    ],
)
def test_other_layouts_are_refused_by_name(correct, content, reason):
    Path("table").write_text(content)
    assert reason in correct([(1, "a", "b")], status=1)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([3, 1] * 5, dtype="int8"),
        pd.Series([3.0, 1.0] * 5),
        pd.Series([True, False] * 5),
        pd.Series(["b", "a"] * 5),
        pd.Series(["b", "a"] * 5, dtype=pd.CategoricalDtype(["z", "b", "a"], ordered=True)),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_parquet_keeps_its_types_metadata_and_row_groups(correct, labels):
    frame = pd.DataFrame({"x": np.arange(10, dtype="float32"), "tags": [[1]] * 10, "label": labels})
    frame.index = frame.index.astype(str)
    frame.to_parquet("table", compression="zstd", row_group_size=4)
    correct([(6, labels[1], labels[0])])
    frame.loc["5", "label"] = labels[0]
    pd.testing.assert_frame_equal(pd.read_parquet("fixed"), frame)
    old, new = pq.ParquetFile("table"), pq.ParquetFile("fixed")
    assert new.schema_arrow.equals(old.schema_arrow, check_metadata=True)
    assert (new.num_row_groups, new.metadata.row_group(1).column(0).compression) == (3, "ZSTD")


def test_parquet_refuses_what_its_column_cannot_hold(correct):
    schema = pa.schema([("x", pa.int8()), pa.field("label", pa.int8(), nullable=False)])
    pq.write_table(pa.table([[1, 2], [0, 1]], schema=schema), "table")
    assert "Row 2 cannot take the label '999'" in correct([(2, 1, "(new) 999")], status=1)
    assert "row 2: the classes are whole numbers" in correct([(2, 1, "(new) x")], status=1)
    assert "may not be null, as row 2 would be" in correct([(2, 1, "(wrong)")], status=1)


def test_a_folder_is_copied_file_by_file(correct):
    frame = pd.DataFrame({"x": range(6), "label": [*"ababab"], "year": [1, 1, 1, 2, 2, 2]})
    frame.to_parquet("table", partition_cols=["year"], basename_template="{i}.parquet")
    assert "names of its folders" in correct([(1, "1", "2")], "--target year", 1)
    correct([(5, "a", "(new) c")])
    assert pd.read_parquet("fixed")["label"].tolist() == [*"ababcb"]
    first = "year=1/0.parquet"
    assert Path("fixed", first).read_bytes() == Path("table", first).read_bytes()


@pytest.mark.parametrize("labels", [("a", "b", "<c>"), (1, 2, 3)])
def test_a_workbook_keeps_its_other_sheets_formulas_and_formats(correct, labels):
    a, b, new = labels
    with Workbook("table") as book:
        book.add_worksheet("Notes").write(0, 0, "mine")
        sheet, bold = book.add_worksheet("Data"), book.add_format({"bold": True})
        sheet.write_row(1, 1, ["x", "label", "twice"])
        for i, label in enumerate([a, b, b, None, b, b, b, b, b, b], 2):
            sheet.write(i, 1, i)
            sheet.write(i, 2, label, bold if label else None)
            sheet.write_formula(i, 3, f"=2*B{i + 1}", None, 2 * i)
        sheet.write_formula("C9", "=C4", None, b)
        sheet.merge_range("C10:C11", b)
    assert "C9 holds a formula" in correct([(9, b, a)], status=1)
    assert "C11 is merged" in correct([(11, b, a)], status=1)
    correct([(5, b, a), (6, "", a), (7, b, "(wrong)"), (8, b, f"(new) {new}")])
    expected, found = (
        CalamineWorkbook.from_filelike(io.BytesIO(Path(name).read_bytes()))
        .get_sheet_by_name("Data", load_merged_cells=False)
        .to_python(skip_empty_area=False)
        for name in ("table", "fixed")
    )
    for row, label in zip(expected[4:], [a, a, "", new], strict=False):
        row[2] = label
    assert found == expected
    with ZipFile("table") as old, ZipFile("fixed") as copy:
        changed = [name for name in old.namelist() if old.read(name) != copy.read(name)]
        assert changed == ["xl/worksheets/sheet2.xml"]
        for kept in (b"<f>", b' s="1"'):
            assert copy.read(changed[0]).count(kept) >= old.read(changed[0]).count(kept) > 0


def test_the_copy_is_not_given_another_formats_name(run):
    said = run("correct table.csv --target label --reviewed r.csv --out fixed.xlsx", 1)
    assert "end it in .csv" in said
