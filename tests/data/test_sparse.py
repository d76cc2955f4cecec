"""Sparse matrices as input."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline

import gpu_ensembles as ge
from gpu_ensembles.data.copies.search import Repeats
from gpu_ensembles.data.sparse.encoder import SparseEncoder, as_csr
from tests.texts import FILLERS, reviews


def wide(n_rows, seed=0, n_columns=200_000):
    """The class is whether column 123,456 is above 0.5. Ten other columns hold noise."""
    random = np.random.default_rng(seed)
    columns, values = random.integers(100_000, size=(n_rows, 11)), random.random((n_rows, 11))
    columns[:, 0] = 123_456
    arrays = values.ravel(), columns.ravel(), 11 * np.arange(n_rows + 1)
    return sparse.csr_array(arrays, (n_rows, n_columns)), (values[:, 0] > 0.5).astype(int)


@pytest.fixture
def few_dense_columns(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.data.sparse.encoder.MAX_DENSE_COLUMNS", 32)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_a_narrow_matrix_gives_the_forest_of_its_dense_form(form):
    X = sparse.random_array((200, 12), density=0.4, rng=np.random.default_rng(0)).toarray()
    y = X[:, 0] > X[:, 1]
    X[0, 3] = np.nan
    forests = [ge.SubsampledForestClassifier(5, random_state=0).fit(t, y) for t in (X, form(X))]
    answers = [forest.predict_proba(table) for forest in forests for table in (X, form(X))]
    assert all((each == answers[0]).all() for each in answers)
    assert (forests[0].feature_importances_ == forests[1].feature_importances_).all()


def test_boosted_trees_take_a_wide_matrix(few_dense_columns):
    model = ge.GradientBoostingClassifier(n_estimators=20, random_state=0).fit(*wide(400))
    assert model.score(*wide(200, seed=1)) > 0.95
    assert model.feature_importances_.argmax() == 123_456


def test_a_column_that_matters_reaches_the_trees(few_dense_columns, tmp_path):
    forest = ge.SubsampledForestClassifier(20, sampling_rate=1.0, max_features=None, random_state=0)
    ge.save(forest.fit(*wide(400)), tmp_path / "model")
    assert ge.load(tmp_path / "model").score(*wide(200, seed=1)) > 0.97
    assert (forest.n_features_in_, forest.feature_importances_.argmax()) == (200_000, 123_456)
    assert forest.feature_importances_.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match=r"X has 150000 features, but .* 200000"):
        forest.predict(wide(5, n_columns=150_000)[0])


def test_a_long_matrix_is_predicted_without_being_made_dense(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.data.sparse.encoder.MIN_DENSE_COLUMNS", 1024)
    forest = ge.SubsampledForestClassifier(2, sampling_rate=1.0, n_jobs=1).fit(*wide(100))
    monkeypatch.setattr("gpu_ensembles.device.cpu.Cpu.chunk_rows", lambda *_: 1000)
    X = wide(20_000, seed=1)[0]
    expected = forest.predict(X[:50])
    tracemalloc.start()
    predicted = forest.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predicted[:50] == expected).all()
    assert peak < 8 * 20_000 * len(forest.encoder_.columns) / 2


def test_the_audit_reads_columns_that_the_trees_do_not(few_dense_columns):
    """Each class has 100 rare columns of its own."""
    random, true = np.random.default_rng(0), np.arange(400) % 2
    X = np.zeros((400, 200))
    np.put_along_axis(X, 2 * random.integers(100, size=(400, 6)) + true[:, None], 1, axis=1)
    given = (true ^ (random.random(400) < 0.1)).astype(float)
    given[:5] = np.nan
    audit = ge.audit_labels(sparse.csr_matrix(X), given, n_jobs=1)
    assert average_precision_score((given != true)[5:], audit.table.p_wrong[5:]) > 0.95
    assert (audit.table.suggested[:5] == true[:5]).all()
    assert any(name.startswith("linear") for name in audit.model.composition_)
    assert len(audit.explain([7, 8])) == 2


@pytest.mark.parametrize("vectorizer", [TfidfVectorizer, HashingVectorizer])
def test_a_pipeline_may_start_with_a_vectorizer(vectorizer):
    (X, y, _), (new, _, true) = reviews(150, noise=0.1), reviews(50, seed=1)
    model = make_pipeline(vectorizer(), ge.RobustClassifier(n_jobs=1, random_state=0))
    assert model.fit(X.text, y).score(new.text, true) > 0.9


def test_rows_are_identical_only_if_all_their_columns_are(few_dense_columns):
    X = sparse.random_array((300, 500), density=0.02, rng=np.random.default_rng(0), format="csr")
    table = SparseEncoder.fit(as_csr(sparse.vstack([X, X[[7]]])))[1]
    found = Repeats.find(table.values[:, :32], (0,) * 32, np.arange(301) % 2, 1, table.sparse_rows)
    assert found.identical.rows.tolist() == found.copies.rows.tolist() == [7, 300]


def test_near_identical_rows_are_copies_unless_they_are_indicators():
    random, words = np.random.default_rng(0), [a + b for a in FILLERS for b in "abcdefgh"]
    texts = [" ".join(random.choice(words, 15)) for _ in range(200)]
    weights = TfidfVectorizer().fit_transform([*texts, f"{texts[3]} {words[0]}"])
    for X, expected in ((weights, [3, 200]), (weights > 0, [])):
        table = SparseEncoder.fit(as_csr(X))[1]
        found = Repeats.find(table.values, (0,) * 384, np.arange(201) % 2, 1, table.sparse_rows)
        assert found.copies.rows.tolist() == expected


def test_trees_read_the_rare_columns_of_a_wide_matrix_only_through_components():
    random = np.random.default_rng(0)
    X = sparse.csr_array(random.random((1000, 1100)) < np.where(np.arange(1100) < 50, 0.1, 0.001))
    assert SparseEncoder.fit(as_csr(X))[0].dense_columns.tolist() == list(range(50))
    assert len(SparseEncoder.fit(as_csr(X[:, :1000]))[0].dense_columns) == 1000


def test_a_matrix_past_the_limit_on_columns_is_refused():
    with pytest.raises(ValueError, match="the limit is 16,777,216"):
        as_csr(sparse.csr_array((2, 2**24 + 1)))


def test_the_users_matrix_is_left_as_it_was():
    X = sparse.csr_array(([1.0, 2.0, 0.0, 4.0], [1, 1, 0, 0], [0, 3, 4]), (2, 2))
    assert as_csr(X).toarray().tolist() == [[0, 3], [4, 0]]
    assert X.data.tolist() == [1, 2, 0, 4]


def test_infinity_is_refused_with_its_place():
    X = sparse.csr_array(([1, np.inf], ([0, 2], [5, 9])), (4, 10))
    with pytest.raises(ValueError, match="'x9' holds infinity in row 2"):
        ge.RobustClassifier().fit(X, [0, 1, 0, 1])


def test_a_cupy_matrix_is_fetched():
    X = wide(5)[0]
    on_gpu = type("csr_matrix", (), {"__module__": "cupyx.scipy.sparse._csr", "get": lambda _: X})
    assert (as_csr(on_gpu()) != X).nnz == 0


def test_reviews_and_the_page_take_a_sparse_matrix(few_dense_columns, tmp_path):
    X, y = wide(100)
    model = ge.RobustClassifier(n_jobs=1, random_state=0).fit(X, y, reviewed={0: y[0], 1: y[1]})
    assert model.score(*wide(100, seed=1)) > 0.85
    ge.audit_labels(X, y, n_jobs=1).to_html(tmp_path / "page.html", X)
    assert (tmp_path / "page.html").stat().st_size < 5e6
