"""Reading the page's download back into an audit."""

import numpy as np
import pandas as pd
import pytest

from gpu_ensembles.tables.check_letters import row_check
from tests.audit.made import made_audit

INDEXES = {
    "numbers": None,
    "padded": pd.Index([f"{k:03d}" for k in range(300)]),
    "dates": pd.date_range("2024-01-01", periods=300),
    "pairs": pd.MultiIndex.from_product([["a", "b"], range(150)]),
}


def write(path, rows, labels):
    columns = {"row": map(str, rows.index), "given": map(str, rows["given"])}
    pd.DataFrame(columns | {"reviewed_label": labels}).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
@pytest.mark.parametrize("classes", [[0, 1], [False, True], ["01", "1"]])
def test_names_and_labels_get_their_types_back(tmp_path, index, classes):
    audit = made_audit(np.array(classes), index=index)
    rows = audit.most_suspect(3)
    labels = [rows["suggested"].tolist()[0], "(wrong)", ""]
    found = audit.update(write(tmp_path / "reviewed.csv", rows, labels))
    expected = audit.update(dict(zip(rows.index, labels, strict=True)))
    pd.testing.assert_frame_equal(found.table, expected.table)
    assert found.n_found == 2


def test_a_file_that_does_not_fit_is_refused(tmp_path):
    audit, path = made_audit(["cat", "dog"]), tmp_path / "reviewed.csv"
    rows = audit.most_suspect(1)
    with pytest.raises(ValueError, match="from another table"):
        audit.update(write(path, rows.assign(given=rows["suggested"]), ["cat"]))
    with pytest.raises(ValueError, match="disagree"):
        audit.update(write(path, pd.concat([rows, rows]), ["cat", "dog"]))
    path.write_text("row,label\n1,cat\n")
    with pytest.raises(ValueError, match="no column 'reviewed_label'"):
        audit.update(path)


def test_a_spreadsheet_may_have_saved_the_file(tmp_path):
    audit = made_audit(["café", "thé"])
    rows = audit.most_suspect(3)
    file = pd.read_csv(write(tmp_path / "reviewed.csv", rows, ["CAFÉ ", "(Wrong)", "(new) eau"]))
    file.to_csv(tmp_path / "saved.csv", sep=";", encoding="utf-16", index=False)
    file.to_excel(tmp_path / "saved.xlsx", index=False, engine="xlsxwriter")
    expected = audit.update(dict(zip(rows.index, ["café", "(wrong)", "eau"], strict=True)))
    for name in ("saved.csv", "saved.xlsx"):
        pd.testing.assert_frame_equal(audit.update(tmp_path / name).table, expected.table)


def test_a_misspelt_label_in_a_file_names_its_row(tmp_path):
    audit = made_audit(["cat", "dog"])
    rows = audit.most_suspect(1)
    with pytest.raises(ValueError, match=f"row {rows.index[0]}: 'dgo' is none of the classes"):
        audit.update(write(tmp_path / "reviewed.csv", rows, ["dgo"]))


def test_the_commands_row_numbers_are_not_taken_for_positions(tmp_path):
    plain, path = made_audit(["cat", "dog"]), tmp_path / "reviewed.csv"
    numbered = made_audit(["cat", "dog"], index=pd.RangeIndex(2, 302))
    # Only a row whose label is that of the row two further on could be mistaken for it.
    rows = numbered.table[numbered.table["given"].eq(plain.table["given"])[2:]][:1]
    pd.read_csv(write(path, rows, ["cat"])).assign(row_check=row_check(b"", "cat")).to_csv(path)
    assert numbered.update(path).n_reviewed == 1
    with pytest.raises(ValueError, match="counts from 0"):
        plain.update(path)
