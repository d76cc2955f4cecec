"""What becomes of an audit's inputs: the labels' dtype, and X in a pickle."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from gpu_ensembles import audit_labels
from tests.audit.made import made_audit

GRADES = ["low", "?", "high", "unused"]


@pytest.mark.parametrize("make", [pd.Series, pd.Categorical, pl.from_pandas])
def test_corrected_labels_keep_their_categories(make):
    y = pd.Series(pd.Categorical(GRADES[:3] * 40, GRADES, ordered=True))
    given = pl.Series(y.tolist(), dtype=pl.Enum(GRADES)) if make is pl.from_pandas else make(y)
    probabilities = np.random.default_rng(0).dirichlet([1] * 3, 120)
    audit = audit_labels(None, given, pred_probs=probabilities)
    pd.testing.assert_series_equal(audit.corrected_labels(), y, check_names=False)
    reviews = {0: "high", 1: "(wrong)", 2: "top", 3: "unused"}
    expected = y.cat.add_categories("top")
    expected[:4] = ["high", None, "top", "unused"]
    corrected = audit.update(reviews).corrected_labels()
    pd.testing.assert_series_equal(corrected, expected, check_names=False)


def test_a_pickle_holds_no_features_until_it_is_given_them(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).random((300, 100))).add_prefix("x")
    audit = made_audit(["cat", "dog"], X=X.assign(name=[f"person-{k}" for k in range(300)]))
    rows = audit.most_suspect(3)
    expected, content = audit.explain(rows), pickle.dumps(audit)
    assert b"person-" not in content
    assert len(content) < X.to_numpy().nbytes / 4

    loaded = pickle.loads(pickle.dumps(pickle.loads(content))).update({})
    assert repr(loaded) == repr(audit)
    for needs_table in (lambda: loaded.explain(rows), lambda: loaded.to_html(tmp_path / "p", X)):
        with pytest.raises(ValueError, match="with_features"):
            needs_table()
    with pytest.raises(ValueError, match="300"):
        loaded.with_features(X[:100])
    for whole in (loaded.with_features(X), copy.copy(audit), copy.deepcopy(audit)):
        pd.testing.assert_frame_equal(whole.explain(rows), expected)
