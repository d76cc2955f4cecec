"""Past a stated limit, every estimator and the audit refuse before any training."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpu_ensembles import (
    CleansedClassifier,
    RobustClassifier,
    SubsampledForestClassifier,
    audit_labels,
)
from gpu_ensembles.data import limits
from tests.small_models import KINDS, small

X, Y = np.random.RandomState(0).rand(20, 2), np.arange(20) % 2


@pytest.fixture(params=[*KINDS, audit_labels])
def train(request, monkeypatch):
    for kind in KINDS:
        monkeypatch.setattr(kind, "_fit", lambda *_: pytest.fail("training began"))
    return audit_labels if request.param is audit_labels else small(request.param).fit


def test_too_many_rows(train):
    # Broadcast, they take no memory unless something copies them.
    with pytest.raises(ValueError, match="1,000,000,001 rows; the limit is 1,000,000,000"):
        train(np.broadcast_to(0.0, (limits.MAX_ROWS + 1, 1000)), Y)


def test_too_many_columns(train):
    with pytest.raises(ValueError, match="1,000,001 columns; the limit is 1,000,000"):
        train(np.broadcast_to(0.0, (20, limits.MAX_COLUMNS + 1)), Y)


def test_too_many_classes(train):
    labels = np.arange(4 * (limits.MAX_CLASSES + 1)) // 4
    with pytest.raises(ValueError, match="4,097 classes; the limit is 4,096"):
        train(np.zeros((len(labels), 1)), labels)


def test_too_many_categories(train, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.data.column_encoding.MAX_CATEGORIES", 3)
    with pytest.raises(ValueError, match=r"'town'.* limit .*is 3\. Drop the column"):
        train(pd.DataFrame({"town": list("abcd") * 5}), Y)


def test_cleansing_refuses_sparse_input_and_shows_the_way_out():
    with pytest.raises(TypeError, match=r"sparse.*X\.toarray\(\)"):
        small(CleansedClassifier).fit(sparse.csr_array(X), Y)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind is not RobustClassifier])
def test_too_many_members(kind):
    with pytest.raises(ValueError, match=r"n_estimators .* to 100,000, not 100001"):
        small(kind, n_estimators=limits.MAX_MEMBERS + 1).fit(X, Y)


def test_the_most_members_do_not_overflow_the_vote_counts():
    forest = small(SubsampledForestClassifier, n_estimators=limits.MAX_MEMBERS)
    forest.set_params(sampling_rate=1.0, replace=False).fit([[0], [1]], [0, 1])
    assert forest.predict_proba([[0], [1]]).tolist() == [[1, 0], [0, 1]]
