"""Reading the page's download back into an audit."""

import numpy as np
import pandas as pd
import pytest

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
    with pytest.raises(ValueError, match="no column 'given'"):
        audit.update(path)
