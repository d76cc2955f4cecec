"""JSON, ARFF, code pages and second headers give the table that a clean CSV file gives."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_ensembles import load, save
from gpu_ensembles.tables.options import ReadOptions, TableError
from gpu_ensembles.tables.table_file import TableFile
from tests import commands
from tests.commands import written
from tests.tables import test_table_files
from tests.tables.test_table_files import EXPECTED, NAMES, ROWS, text, workbook

read, run, table = test_table_files.read, commands.run, commands.table

FRAME = pd.DataFrame(EXPECTED)
RECORDS = json.loads(FRAME.to_json(orient="records", date_format="iso"))
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
ARFF = """% Customers
@RELATION 'our customers'

@attribute city {Málaga, 'Paris, TX', NA, 'O\\'Fallon'}
@attribute\tamount\tinteger
@attribute 'count' NUMERIC
@attribute joined date "yyyy-MM-dd HH:mm:ss"
@attribute 'label' { 'yes' , 'None' }
@data
% The first customer follows.
""" + "".join(
    "'{}', {},{},'{}',{}\n".format(city.replace("'", "\\'"), amount or "?", *rest)
    for city, amount, *rest in ROWS
)
UNITS = ",EUR,1/day,,yes or no\n"
DESCRIPTIONS = "Home town,Sum paid,Visits,First visit,Came back\n"


def under_header(*rows):
    return text().replace("\n", "\n" + "".join(rows), 1)


FORMS = {
    **{
        orient: FRAME.to_json(orient=orient, date_format="iso")
        for orient in ("records", "columns", "split")
    },
    "table": FRAME.to_json(orient="table", index=False),
    "index": FRAME.to_json(orient="index", date_format="iso"),
    "named rows": FRAME.rename(index="r{}".format).to_json(date_format="iso"),
    "lists": json.dumps(EXPECTED, default=str),
    "wrapped": json.dumps({"count": 40, "tags": ["new"], "results": RECORDS}),
    "indented": "".join(json.dumps(record, indent=2) for record in RECORDS),
    "lines": LINES,
    "lines with gaps": "\n" + LINES.replace("\n", "\r\n\r\n").replace('"amount": null, ', ""),
    "lines with a word": LINES.replace("null", '"n/a"'),
    "lines with NaN": LINES.replace("null", "NaN"),
    "lines in utf-16": LINES.encode("utf-16"),
    "gzipped lines": gzip.compress(LINES.encode("utf-8-sig")),
    "arff": ARFF,
    "arff with cr": ARFF.replace("\n", "\r"),
    "gzipped arff": gzip.compress(ARFF.replace("\n", "\r\n").encode("cp1252")),
    "units": under_header(UNITS),
    "descriptions and units": "Customers\n" + under_header(DESCRIPTIONS, "\n", UNITS),
    "header in capitals": under_header(",".join(NAMES).upper() + "\n"),
    "joined with units": under_header(UNITS).replace("\nNA", f"\n{','.join(NAMES)}\n{UNITS}NA", 1),
    "joined with marks": text().replace("\nNA", f"\n\ufeff{','.join(NAMES)}\nNA", 1),
    "units in a workbook": workbook(data=[NAMES, ["", "EUR", "", "", "class"], *ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    found = read(FORMS[form])
    assert found.features.to_pydict() | {"label": found.y.tolist()} == EXPECTED


@pytest.mark.parametrize("form", ["jsonl", "json.gz", "arff"])
def test_every_command_reads_them(run, table, form):
    name = f"train.{form}"
    if form == "arff":
        kinds = ["string", "real", "{007,NA,x}", "string", "{NA,-1}"]
        head = "".join(f"@attribute {n} {kind}\n" for n, kind in zip(table, kinds, strict=True))
        rows = table.to_csv(index=False, header=False)
        Path(name).write_text(f"@relation t\n{head}@data\n{rows}")
    else:
        table.to_json(name, orient="records", lines=form == "jsonl")
    outputs = []
    for train, new in [("train.csv", "train.csv"), ("train.csv", name), (name, name)]:
        run(f"fit {train} --target label --method forest --members 15 --out model")
        run(f"predict model {new} --probabilities --out out.csv")
        outputs.append({key: cells for key, cells in written().items() if key != "row"})
    assert outputs[0] == outputs[1] == outputs[2]
    run(f"audit {name} --target label --all --out out.csv")
    assert sorted(map(int, written()["row"])) == list(range(1, 121))


def test_nested_records_become_columns(read):
    records = [
        {"size": {"box": {"width": 1.250}, "n": 2**60 + 1}, "ok": True, "meta": {"label": "a"}},
        {"size": {"box": {"width": 2}}, "ok": False, "tags": ["é"], "meta": {"label": "b"}},
    ]
    found = read(json.dumps(records), target="meta.label")
    assert found.features.to_pydict() == {
        "ok": [1, 0],
        "size.box.width": [1.25, 2],
        "size.n": [2**60 + 1, None],
        "tags": [None, '["é"]'],
    }


def test_json_numbers_keep_their_value_beside_decimal_commas(read):
    content = '{"x": 1.234, "z": "0,5", "label": "a"}\n{"x": 2, "z": "1.500", "label": "b"}'
    assert read(content, decimal=",").features.to_pydict() == {"x": [1.234, 2], "z": [0.5, 1500]}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('{"x": 1, "items": [{"n": 1}]}', ["x", "items"]),
        ('{"size": {"width": 1}}', ["size.width"]),
        ("[x],[y]\n1,2\n", ["[x]", "[y]"]),
        ("% share,x\n1,2\n", ["% share", "x"]),
    ],
)
def test_single_records_and_lookalikes(content, names):
    Path("table").write_text(content)
    assert TableFile("table", ReadOptions(), ["x"]).names == names


def test_sparse_arff_and_nominal_digits(read):
    head = "@relation t\n@attribute x real\n@attribute grade {3,1}\n@attribute label {a,b}\n@data\n"
    found = read(head + "{0 2.5}\n{1 1, 2 b}\n{0 ?}\n")
    assert found.features.to_pydict() == {"x": [2.5, 0, None], "grade": ["3", "1", "3"]}
    assert pa.types.is_dictionary(found.features["grade"].type)
    assert found.y.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[:-20], "in JSON: .* line 40"),
        ("// exported today\n" + LINES, "in JSON: .* line 1 "),
        ("[]", "one record for each row"),
        ('[["x", "label"], [1, "a"]]', "one record for each row"),
        ('["x", "label"]\n[1, "a"]', "one record for each row"),
        ('{"x": [1, 2], "label": ["a"]}', "in JSON: .*same length"),
        (ARFF.replace(",None", ",maybe", 1), "in ARFF: .*maybe.* line 11"),
        (ARFF + "NA,1\n", "in ARFF: .*line 51"),
        (ARFF + "NA,1,1,?,yes,{2}\n", "in ARFF: .*line 51"),
        (ARFF.replace("NUMERIC", "relational"), "in ARFF: .*line 6"),
        (ARFF.partition("% The first")[0], "no rows"),
    ],
    ids=range(11),
)
def test_errors_name_the_format_and_the_line(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["одобрено", "отказ"]),
        ("koi8_r", ["одобрено", "отказ"]),
        ("gbk", ["合格", "不合格"]),
        ("big5", ["通過", "未通過"]),
        ("shift_jis", ["はい", "いいえ"]),
        ("euc_kr", ["정상", "불량"]),
        ("cp1253", ["επιτυχία", "αποτυχία"]),
        ("cp1252", ["geprüft", "mäßig"]),
        ("cp1252", ["não", "aprovação"]),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_code_pages_are_found_among_many_numbers(read, encoding, labels, pack):
    rows = "".join(f"{i / 7},{i % 13},{labels[i % 2]}\n" for i in range(200))
    found = read(pack(f"x,z,label\n{rows}".encode(encoding)))
    assert found.y.tolist() == labels * 100
    assert "--encoding" in found.notes[0]


def test_the_encoding_option_overrules(read):
    found = read("x,label\n1,é\n2,b\n", encoding="cp1252")
    assert (found.y.tolist(), found.notes) == (["Ã©", "b"], [])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.text(st.characters(categories=["L"]), min_size=1, max_size=8),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
)
def test_unicode_is_never_taken_for_a_code_page(word, encoding):
    mark = "\ufeff" * (encoding == "utf-16-be")
    Path("table").write_bytes(f"{mark}x,label\n1,{word}\n2,b\n".encode(encoding))
    file = TableFile("table", ReadOptions(), ["label"])
    assert (file.read().cells["label"].to_pylist(), file.notes) == ([word, "b"], [])


def test_a_second_header_above_nothing_but_categories(read):
    content = "pet,home,label\nAnswer,Answer,Answer\n" + "cat,flat,a\ndog,farm,b\n" * 10
    found = read(content)
    assert (list(found.y.categories), found.rows[0]) == (["a", "b"], 3)
    assert found.notes == ["Skipped row 2, a second header; --header 1 keeps it."]
    kept = read(content, header=1)
    assert (kept.y[0], kept.notes[0]) == (
        "Answer",
        "Row 2 looks like a header; --skip-rows 2 leaves it out.",
    )


@pytest.mark.parametrize(
    ("target", "last"),
    [("label", ("label", "first")), ("label", ("y", "label")), ("4", ("y", "z"))],
)
@pytest.mark.parametrize("index_name", [None, "id"])
def test_two_levels_of_names_from_pandas(read, target, last, index_name):
    frame = FRAME[["amount", "count", "label"]].rename_axis(index_name)
    frame.columns = pd.MultiIndex.from_tuples([("paid", "sum"), ("paid", "count"), last])
    found = read(frame.to_csv(), target=target)
    assert found.y.tolist() == EXPECTED["label"]
    assert list(found.features.to_pydict().values()) == [EXPECTED["amount"], EXPECTED["count"]]


@pytest.mark.parametrize("first", ["7,cat,rare", ",,rare", "7,emu,rare", "none,cat,rare"])
def test_an_unusual_first_row_is_data(read, first):
    assert read(f"x,pet,label\n{first}\n" + "1,cat,a\n2,dog,b\n" * 10).y[0] == "rare"


@pytest.mark.parametrize("has_code_page", [True, False])
def test_predict_expects_the_code_page_of_the_fit(run, table, has_code_page):
    """Alone, "naïve" passes for a Baltic word. Older models have no code page in their schema."""
    table["code"] = table["code"].map({"007": "naïve", "NA": "déçu", "x": "très âgé"})
    table.to_csv("train.csv", index=False, encoding="cp1252")
    run("fit train.csv --target label --method forest --members 5 --out model")
    model = load("model")
    assert model.file_schema_["code_page"] == "Windows-1252"
    if not has_code_page:
        del model.file_schema_["code_page"]
        save(model, "model")
    for encoding in ("cp1252", "utf-8", "utf-16"):
        table.assign(code="naïve").to_csv("new.csv", index=False, encoding=encoding)
        assert "unseen" not in run("predict model new.csv --out out.csv")


@pytest.mark.parametrize("word", ["café", "Perú"])
def test_a_code_page_that_shows_only_in_the_last_letter_of_a_cell(read, word):
    content = "x,label\n" + f"1,tea\n2,{word}\n" * 10
    assert read(content.encode("cp1252")).y[1] == word


def test_records_are_found_at_any_depth_of_a_response(read):
    records = [{"x": i % 3, "label": "ab"[i % 2]} for i in range(10)]
    table = read(json.dumps({"ok": True, "result": {"total": 10, "records": records}}))
    assert table.features.to_pydict() == {"x": [i % 3 for i in range(10)]}


def test_an_arff_error_names_its_line_whatever_the_cell_holds(read):
    content = "@relation r\n@attribute x real\n@attribute label {a,b}\n@data\n1,a\n2,5%\n"
    with pytest.raises(TableError, match=r"ARFF: .*5%.* line 6"):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        '[{"a.b": 1, "a.b": 2}, {"a.b": 3}]',
        '{"a.b": 1}\n{"a.b": 1, "a": {"b": 2}}',
        '{"a.b": [1, 2], "a.b": [3, 4], "c": [5, 6]}',
        '{"columns": ["a.b", "a.b"], "data": [[1, 2], [3, 4]]}',
    ],
)
def test_json_fields_of_one_name_are_refused(tmp_path, content):
    (path := tmp_path / "table.json").write_text(content)
    with pytest.raises(TableError, match=r"two fields are named 'a\.b'"):
        TableFile(path, ReadOptions())


@pytest.mark.parametrize(("library", "name"), [(bz2, "bzip2"), (lzma, "xz")])
def test_other_compressions_are_refused_by_name(tmp_path, library, name):
    (path := tmp_path / "table.csv").write_bytes(library.compress(text().encode()))
    with pytest.raises(TableError, match=f"compressed with {name}"):
        TableFile(path, ReadOptions())
