"""A table gives the same values however it was saved, or an error that says what to do."""

import csv
import datetime as dt
import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

from gpu_ensembles.data import inference
from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.tables import table_file, text_file
from gpu_ensembles.tables.options import ColumnChoices, ReadOptions, TableError
from gpu_ensembles.tables.storage import take_rows
from gpu_ensembles.tables.training import read_training_table
from gpu_ensembles.tables.writer import side_by_side, write_table

NAMES = ["city", "amount", "count", "joined", "label"]
ROWS = [
    [
        ["Málaga", "Paris, TX", "NA", "O'Fallon"][i % 4],
        None if i == 5 else (i * 7919 % 4000 - 500) + 0.25,
        i * 37 % 11,
        dt.datetime(2024, 1 + i % 12, 1 + i % 28),
        ["yes", "None"][i % 3 == 0],
    ]
    for i in range(40)
]
EXPECTED = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))


def text(number=str, date="%Y-%m-%d", blank="", names=NAMES, **dialect):
    out = io.StringIO()
    writer = csv.writer(out, **{"lineterminator": "\n"} | dialect)
    writer.writerows([names] if names else [])
    for city, amount, count, joined, label in ROWS:
        amount = blank if amount is None else number(amount)
        writer.writerow([city, amount, count, joined.strftime(date), label])
    return out.getvalue()


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(**sheets):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    return out.getvalue()


def parquet(columns):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out)
    return out.getvalue()


def with_column(cells, separator=","):
    rows = [f"{cell}{separator}{'ab'[i % 2]}" for i, cell in enumerate(cells)]
    return "\n".join([f"x{separator}label", *rows])


@pytest.fixture
def read(tmp_path):
    def read(content, target="label", choices=None, **options):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        choices = ColumnChoices(target, **choices or {})
        return read_training_table(path, choices, ReadOptions(**options))

    return read


FORMS = {
    "clean": text(),
    "gzip": gzip.compress(text().encode()),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "spaces": text(delimiter=" ", blank="?"),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "single quotes": text(quoting=csv.QUOTE_ALL, quotechar="'"),
    "bom": text().encode("utf-8-sig"),
    "latin-1": text().encode("latin-1"),
    "utf-16": text(delimiter="\t").encode("utf-16"),
    "decomposed accents": text().replace("á", "a\u0301"),
    "decimal comma": text(lambda n: str(n).replace(".", ","), delimiter=";"),
    "thousands points": text(german, delimiter=";"),
    "thousands commas": text("{:,}".format),
    "currency": text(lambda n: f"${n}" if n > 0 else f"(${-n})"),
    "question mark": text(blank="?"),
    "one space": text(blank=" "),
    "n/a": text(blank="N/A"),
    "day first": text(date="%d/%m/%Y"),
    "month first": text(date="%m/%d/%y"),
    "month name": text(date="%d %b %Y"),
    "title": "Customers, 2024\n\n" + text(),
    "padded title": "Customers;;;;\n;;;;\n" + text(delimiter=";"),
    "group names": "who,money,,,outcome\n" + text(),
    "empty rows": text().replace("\n", "\n\n,,,,\n  \n", 3),
    "padding": text(delimiter=";", quoting=csv.QUOTE_ALL).replace(";", " ; "),
    "trailing separator": text().replace("\n", ",\n"),
    "repeated header": text().replace("\nNA", "\n" + ",".join(NAMES) + "\nNA", 1),
    "totals": text() + "Total,1000.5,200,,\n",
    "parquet": parquet(EXPECTED),
    "xlsx": workbook(about=[["Read me"]], data=[["Customers"], [], NAMES, *ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    table = read(FORMS[form])
    assert table.features.to_pydict() | {"label": table.y.tolist()} == EXPECTED


@pytest.mark.parametrize("title", ["", "Customers\n"])
def test_no_header(read, title):
    table = read(title + text(names=None), target="5")
    assert table.target == "column 5"
    assert table.features["column 2"].to_pylist() == EXPECTED["amount"]


def test_a_number_finds_a_column_under_a_header(read):
    assert read(text(), target="5").target == "label"


def test_a_row_that_could_be_names_or_data(read):
    content = "0,1,2\n" + "5,7,0\n6,8,1\n" * 5
    with pytest.raises(TableError, match="--header 1 or --no-header"):
        read(content, target="2")
    assert len(read(content, target="2", header=1).y) == 10
    assert len(read(content, target="3", header=0).y) == 11


@pytest.mark.parametrize(
    ("cells", "separator", "option", "value", "first"),
    [
        (["1.234", "2.500", "17"], ";", "decimal", ".", 1.234),
        (["1.234", "2.500", "17"], ";", "decimal", ",", 1234),
        (['"1,234"', '"2,500"', "17"], ",", "decimal", ".", 1234),
        (["01/02/2024", "03/04/2024"], ",", "dates", "day-first", dt.datetime(2024, 2, 1)),
        (["01/02/2024", "03/04/2024"], ",", "dates", "month-first", dt.datetime(2024, 1, 2)),
        (["20-01-31", "21-03-15"], ",", "dates", "year-first", dt.datetime(2020, 1, 31)),
    ],
)
def test_ambiguous_cells_need_an_option(read, cells, separator, option, value, first):
    content = with_column(cells, separator)
    with pytest.raises(TableError, match=f"'x', row 2 has .* --{option}"):
        read(content)
    assert read(content, **{option: value}).features["x"][0].as_py() == first


def test_other_columns_settle_the_decimal_mark(read):
    assert read("x;z;label\n1.234;0,5;a\n2.500;1;b").features["x"].to_pylist() == [1234, 2500]
    assert read("x;z;label\n1.234;0.5;a\n2.500;1;b").features["x"].to_pylist() == [1.234, 2.5]


def test_a_workbook_mixes_numbers_with_numbers_typed_as_text(read):
    book = workbook(data=[["x", "z", "label"], [1.234, "0,5", "a"], ["2.500", "1", "b"]])
    with pytest.raises(TableError, match="--decimal"):
        read(book)
    assert read(book, decimal=",").features.to_pydict() == {"x": [1.234, 2500], "z": [0.5, 1]}


def test_a_merged_label_holds_for_all_its_rows(read):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1, 2, 3])
        sheet.write_column("B1", ["label", "a"])
        sheet.merge_range("B3:B4", "b")
    assert read(out.getvalue()).y.tolist() == ["a", "b", "b"]


def test_numbers_never_become_categories_silently(read):
    content = with_column([*range(15), "twelve", *range(15)])
    with pytest.raises(TableError, match="'x' holds numbers, but row 17 has 'twelve'"):
        read(content)
    assert read(content, missing=["twelve"]).features["x"].null_count == 1
    assert len(read(content, skip_rows=frozenset([17])).y) == 30
    assert read(content, choices={"categorical": ["x"]}).features["x"][0].as_py() == "0"
    assert "'3+'" in read(with_column(["1", "2", "3+"] * 9)).notes[0]
    assert "mixes" in read(with_column(["1 kg", "2 lb", "3 oz"] * 9)).notes[0]


def test_a_long_column_is_judged_by_more_than_its_first_rows(read, monkeypatch):
    monkeypatch.setattr(inference, "N_RUNS", 10)
    monkeypatch.setattr(inference, "RUN_ROWS", 4)
    words = [f"w{i % 9}" for i in range(400)]
    table = read(with_column([*words, " w1 ", "?"]))
    assert (table.features["x"].to_pylist(), table.notes) == ([*words, "w1", None], [])
    assert "mixes numbers" in read(with_column([*words, *range(200)])).notes[0]
    with pytest.raises(TableError, match="holds dates, but row 2 has 'w0'"):
        read(with_column([*words[:5], *(f"2024-01-{1 + i % 28:02d}" for i in range(400))]))


def test_an_exponent_is_no_unit(read):
    assert read(with_column(["1e3", "250", "2e3"])).features["x"].to_pylist() == [1000, 250, 2000]
    assert read(with_column(["1.5e2", "null", "2.5"])).features["x"].to_pylist() == [150, None, 2.5]


def test_a_word_after_a_few_numbers_is_not_the_columns_unit(read):
    with pytest.raises(TableError, match="row 22 has '6 months'"):
        read(with_column([*range(20, 40), "6 months"]))
    assert read(with_column(["5 kg", "7 kg", *"0" * 20])).features["x"][1].as_py() == 7
    assert read(with_column(["$5", *range(9)])).features["x"][0].as_py() == 5


def test_thousands_and_millions_as_letters(read):
    table = read(with_column(["0.5K", "1.5M", "2B", "3k", "12"]))
    assert table.features["x"].to_pylist() == [500, 1.5e6, 2e9, 3000, 12]
    assert "millions" in table.notes[0]
    assert read(with_column(["$2M", "$700"])).features["x"].to_pylist() == [2e6, 700]
    seats = read(with_column(["12B", "14B", "6M"] * 3))
    assert seats.features["x"][0].as_py() == "12B"
    assert "not read as numbers" in seats.notes[0]


@pytest.mark.parametrize("gap", ["a", None])
def test_plain_numbers_are_held_once_in_the_form_that_the_estimators_take(read, monkeypatch, gap):
    monkeypatch.setattr(table_file, "CHUNK_CELLS", 10)
    columns = {
        "x": pa.array([0.5, 1.5, None, 3.5, 4.5], pa.float32()),
        "label": ["a", gap, "b", "a", "b"],
        "n": [7, 8, 9, None, 7],
        "z": np.float32([5, 4, 3, 2, 1]),
    }
    table, stored = read(parquet(columns)), pa.table(columns)
    assert table.rows.tolist() == ([1, 2, 3, 4, 5] if gap else [1, 3, 4, 5, 2])
    assert table.cells == stored.take(table.rows - 1)
    matrix = fit_encoder(table.X, "")[1]
    expected = fit_encoder(table.features[: len(table.y)], "")[1]
    np.testing.assert_array_equal(matrix, expected, strict=True)
    assert matrix.dtype == np.float32
    assert np.shares_memory(matrix, table.cells["z"].chunk(0).to_numpy())
    places = np.array([4, 0, 3, 1])
    assert take_rows(table.cells, places) == table.cells.take(places)


def test_a_number_can_stand_for_missing(read):
    content = parquet({"x": [-999.0, 2.5], "label": ["a", "b"]})
    assert read(content, missing=["-999"]).features["x"].to_pylist() == [None, 2.5]


def test_long_integers_stay_exact(read):
    numbers = [2**60 + 1, 2**60 + 2, None]
    assert read(with_column([n or "" for n in numbers])).features["x"].to_pylist() == numbers


def test_spellings_of_a_label(read):
    labels = ["Yes", "Yes", " yes", "YES ", "A", "a", "NA", "", "?"]
    content = "x,label\n" + "".join(f"1,{label}\n" for label in labels)
    table = read(content)
    assert table.y.tolist() == ["Yes"] * 4 + ["A", "a", "NA"]
    assert table.rows[len(table.y) :].tolist() == [9, 10]
    assert table.cells["label"].to_pylist() == labels
    assert "Merged" in table.notes[0]
    exact = read(content, choices={"exact_labels": True})
    assert exact.y.tolist() == [label for label in labels if label]


@pytest.mark.parametrize(
    ("labels", "classes"), [("10 9 9.0 9", [10, 9, 9, 9]), ("01 1", ["01", "1"])]
)
def test_labels_are_integers_only_if_they_come_back_as_typed(read, labels, classes):
    assert read("x,label\n" + "".join(f"1,{y}\n" for y in labels.split())).y.tolist() == classes


def test_ids_are_left_out_and_free_text_is_not(read):
    content = "n,code,userId,remark,income,home,label\n" + "".join(
        f"{i},K{i * 7},{i * i},call back on day {i},{20000 + i**3},{i // 3 or ''},{i % 2}\n"
        for i in range(30)
    )
    table = read(content)
    assert table.left_out == {"n": "ID", "code": "ID", "userId": "ID"}
    assert "'code' (ID)" in table.notes[0]
    table = read(content, choices={"keep": ["n"], "drop": ["income"], "group": "home"})
    assert table.features.column_names == ["n", "remark"]
    assert len(set(table.groups)) == 9 + 3


def test_parquet_types(read):
    columns = {
        "id": pa.array(["a", "b", "c"]).dictionary_encode(),
        "tags": [[1], [2, 3], []],
        "nothing": [None] * 3,
        "x": np.float32([1, 2, 3]),
        "label": [1.0, np.nan, 0.0],
    }
    table = read(parquet(columns))
    assert table.features.schema == pa.schema({"x": pa.float32()})
    assert table.y.tolist() == [1, 0]


def test_row_numbers_survive_the_change_from_the_fast_reader(read, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 128)
    monkeypatch.setattr(table_file, "CHUNK_CELLS", 30)
    lines = [f'{row},"a\nb",{row % 2}' if row not in (9, 50) else "" for row in range(3, 70)]
    lines[40 - 3] = "   "
    table = read("\n".join(["Title", "row,text,label", *lines]), choices={"keep": ["row"]})
    expected = [row for row in range(3, 70) if row not in (9, 40, 50)]
    assert table.rows.tolist() == table.features["row"].to_pylist() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("stray", ['"', '"big'])
def test_two_stray_quotes_do_not_swallow_the_rows_between(read, stray, encoding):
    lines = [f"{i % 7},{stray if i in (150, 170) else 'small'},{'ab'[i % 2]}" for i in range(300)]
    content = "\n".join(["x,size,label", *lines]).encode(encoding)
    with pytest.raises(TableError, match="Row 152 opens a quote that takes in the next 20 lines"):
        read(content)
    assert len(read(content, skip_rows=frozenset([152])).y) == 279


@pytest.mark.parametrize(
    "cells",
    [['"Hi Al,\nyes, do\nBo"'] * 9, ['"Hi Al,\nyes, do\nBo"'] * 3 + ['"a\nb"', *"pq" * 5]],
    ids=["all alike", "some unlike rows"],
)
def test_text_on_several_lines_is_not_taken_for_rows(read, cells):
    assert len(read(with_column(cells)).y) == len(cells)


def test_an_accent_far_into_a_latin_1_file(read):
    content = "x,label\n" + f"{'w' * 300},a\n" * 1000 + "z,café\n"
    assert read(content.encode("latin-1")).y[-1] == "café"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("x,label\n", "no rows of data"),
        ("x,lable\n1,a\n2,b\n", "Nearest: 'lable'"),
        ("1,a\n2,b\n3,a\n", "give a number from 1 to 2"),
        ("x,label\n1,a\n2,a\n", "only the label 'a'"),
        ("x,label\n1,a\n2,b\n3\n4,a\n", "Row 4 has 1 cell.* --skip-rows 4"),
        ('x,label\n1,a\n2,b\n3,"a\n4,b\n5,a\n', "Row 4 opens a quote"),
        ("x,label\n1,a\ninf,b\n", "infinity in row 3"),
        ("x,label\n" + "".join(f"1,{i}.5\n" for i in range(30)), "measurement"),
        (gzip.compress(text().encode())[:-30], "damaged"),
        (FORMS["parquet"][:-30], "damaged"),
        (FORMS["xlsx"][:-30], "damaged"),
        (text().encode("utf-16-le"), "--encoding"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "is not a table"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)


LIVE = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", '=F("a","b")']
HARMLESS = ["-1", "+3.5", "-1,5", "-2e-3", "-", "+", "007", "NA", 'a "b"\r\nc', "é"]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz"])
def test_written_text_has_no_live_formula(tmp_path, name):
    cells = LIVE + HARMLESS
    table = side_by_side([("=x", cells), ("n", [-1.5] * len(cells)), ("n", [None] * len(cells))])
    write_table(tmp_path / name, [table[:3], table[3:]])
    with (gzip.open if "gz" in name else open)(
        tmp_path / name, "rt", encoding="utf-8", newline=""
    ) as file:
        header, *rows = csv.reader(file, delimiter="\t" if "tsv" in name else ",")
    assert header == ["'=x", "n", "n (2)"]
    assert rows == [[cell, "-1.5", ""] for cell in [f"'{cell}" for cell in LIVE] + HARMLESS]


def test_a_written_workbook_holds_text_as_text(tmp_path):
    path = tmp_path / "out.xlsx"
    write_table(path, [pa.table({"text": ["=1+1", "007"], "n": [-1, 2**60]})])
    rows = (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert rows == [["text", "n"], ["=1+1", -1], ["007", str(2**60)]]
    with zipfile.ZipFile(path) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
