"""Recognising free text, its features, and the estimators on it."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import average_precision_score, roc_auc_score

import gpu_ensembles as ge
from gpu_ensembles.data.columns import read_column
from gpu_ensembles.data.copies.search import Repeats
from gpu_ensembles.data.encoding import fit_encoder, fit_features
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.data.free_text.sentences import load_encoder
from gpu_ensembles.data.free_text.tokens import NGRAM, Tokens, kinds_of
from gpu_ensembles.data.free_text.vocabulary import Vocabulary
from gpu_ensembles.persist.model_file import ModelFileError
from tests.model_damage import damaged, read_members, write_members
from tests.small_models import KINDS, small
from tests.texts import FILLERS, TELLING, reviews

NEW, _, NEW_TRUE = reviews(100, seed=1)
HAN = [chr(0x4E00 + 7 * k) for k in range(60)]
THAI = list("กขคงจฉชซญดตถทนบปผพฟมยรลวสหอ")


def joined(parts, size, space=" ", n_rows=100):
    random = np.random.default_rng(0)
    return [space.join(random.choice(parts, size)) for _ in range(n_rows)]


def tokens_of(texts):
    return Tokens.of(read_column(np.array(texts, object), "text"))


def features_of(X, **options):
    return fit_features(X, "test", 1, TextOptions(**options))


@pytest.fixture(scope="module")
def audited():
    X, given, true = reviews(400, noise=0.15)
    X = X.assign(id=np.arange(400), size=np.arange(400) % 7)
    return ge.audit_labels(X, given, n_jobs=1), X, given != true


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("a", joined(FILLERS, 8), "text"),
        ("a", joined(FILLERS, 8, n_rows=40) * 5, "text"),
        ("ticket", joined(FILLERS, 8), "text"),
        ("a", joined(FILLERS, 3), "text"),
        ("a", joined(HAN, 12, ""), "text"),
        ("a", joined(THAI, 30, ""), "text"),
        ("a", joined(["привет", "мир", "заказ", "плохо"], 6), "text"),
        ("product title", [each.title() for each in joined(FILLERS, 3)], "text"),
        ("a", [each.title() for each in joined(FILLERS, 3)], "category"),
        ("full_name", joined(FILLERS, 3), "category"),
        ("a", joined(HAN, 3, ""), "category"),
        ("a", joined(["AB1", "77", "X9Y", "0C", "4-4"], 6), "category"),
        ("a", joined(FILLERS, 8, n_rows=25) * 20, "category"),
        ("a", joined(list("ｱｲｳｴｵｶｷｸｹｺ"), 20, ""), "text"),
        ("a", joined(["ሰላም", "ዓለም", "መጽሐፍ", "ቤት"], 8, "፡"), "text"),
        ("a", joined(FILLERS, 4, n_rows=40) + [""] * 400, "text"),
        ("title", joined(FILLERS, 2), "text"),
        ("product_name", [each.title() for each in joined(FILLERS, 2)], "text"),
        ("review_author", [each.title() for each in joined(FILLERS, 3)], "category"),
        ("item_code", joined(FILLERS, 3), "category"),
        ("billing_address_1", joined(FILLERS, 7), "category"),
        ("address", joined(FILLERS, 40), "text"),
        ("a", joined([f"{word}@example.com," for word in FILLERS], 6), "category"),
        ("a", [f"https://example.org/{each}" for each in joined(HAN, 12, "")], "category"),
        ("a", [f"{1900 + k}年1月2日 3时4分" for k in range(100)], "category"),
        ("a", pd.Categorical(joined(FILLERS, 8)), "category"),
    ],
)
def test_text_is_told_from_names_codes_and_categories(name, cells, kind):
    assert fit_encoder(pd.DataFrame({name: cells}), "test")[0].columns[0].kind == kind


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("auto", ["text", "category"]),
        (["tag"], ["category", "text"]),
        ("tag", ["category", "text"]),
        ([0, "tag"], ["text", "text"]),
        ([], ["category", "category"]),
    ],
)
def test_the_guess_can_be_overruled(text, kinds):
    X = pd.DataFrame({"body": joined(FILLERS, 8), "tag": joined(FILLERS, 1)})
    assert [column.kind for column in features_of(X, columns=text)[0].columns] == kinds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": ["body"]}, "'body', which is not a column"),
        ({"text": ["size"]}, "'size', which is a column of numbers"),
        ({"text": [True, False]}, "True, which is not a column"),
        ({"text": 1.5}, "text must be"),
        ({"text_model": 3}, "text_model must be"),
        ({"text": [], "text_model": "any"}, "no column was taken for free text"),
    ],
)
def test_wrong_text_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ge.RobustClassifier(**options).fit(NEW.assign(size=1), NEW_TRUE)


def test_the_counts_are_those_of_scikit_learn():
    texts = [*NEW.text[:30], "", "one"]
    tokens, reference = tokens_of(texts), CountVectorizer(ngram_range=(1, 2))
    expected = reference.fit_transform(texts).toarray()
    names = tokens.words + [f"{tokens.words[a]} {tokens.words[b]}" for a, b in tokens.pairs]
    assert sorted(names) == sorted(reference.vocabulary_)
    assert (tokens.counts.toarray() == expected[:, [reference.vocabulary_[n] for n in names]]).all()
    ngrams = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5)).fit(texts).vocabulary_
    assert len(set(tokens.keys[kinds_of(tokens.keys) == NGRAM])) == len(ngrams)


def test_words_are_split_in_any_script():
    words = tokens_of(["Très BIEN!", "好吃,ok", "tre\u0300s"]).words
    assert sorted(words) == sorted(["tre\u0300s", "bien", "!", "好", "吃", ",", "ok"])


@settings(max_examples=25)
@given(st.lists(st.none() | st.text("ab c.好é\n\0\U0001f600", max_size=12), min_size=1, max_size=6))
def test_a_rows_features_do_not_depend_on_the_rows_beside_it(texts):
    vocabulary = Vocabulary.fit(tokens_of(texts * 2))
    weights = np.random.default_rng(0).random(len(vocabulary), np.float32)

    def scores(some):
        rows = vocabulary.transform(tokens_of(some))
        return (rows.counts @ (rows.terms @ weights)).tolist()

    assert scores(texts) == [scores([text])[0] for text in texts]


def test_the_projection_spans_the_leading_singular_vectors():
    _, table = features_of(reviews(200)[0])
    whole = (table.sparse_rows.counts @ table.sparse_rows.terms).toarray()
    singular_values = np.linalg.svd(whole, compute_uv=False)[:5]
    assert np.linalg.norm(table.values[:, 1:6], axis=0) == pytest.approx(singular_values, rel=0.03)


def test_the_audit_finds_wrong_labels_in_text(audited):
    audit, _, wrong = audited
    assert audit.id_columns == ["id"]
    assert average_precision_score(wrong, audit.table.p_wrong) > 0.95
    assert audit.model.score(NEW.assign(size=0), NEW_TRUE) > 0.97


def test_the_page_shows_the_text_of_a_suspect(audited, tmp_path):
    audit, X, _ = audited
    audit.to_html(tmp_path / "page.html", X)
    assert X.text[audit.most_suspect(1).index[0]] in (tmp_path / "page.html").read_text("utf-8")


def test_text_without_spaces_is_learnt():
    texts, y = joined(HAN, 12, "", 200), np.arange(200) % 2
    X = pd.DataFrame(
        {"a": [t[:5] + ("难吃", "好喝")[k] + t[5:] for t, k in zip(texts, y, strict=True)]}
    )
    model = ge.RobustClassifier(n_jobs=1, random_state=0).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) == 1


@pytest.mark.parametrize("is_boosted", [False, True])
def test_a_text_that_says_nothing_does_not_hide_the_other_columns(
    is_boosted, monkeypatch, tmp_path
):
    if is_boosted:
        monkeypatch.setattr("gpu_ensembles.training.pool.boosted.MIN_ROWS", 100)
    random = np.random.default_rng(0)
    X = reviews(700)[0].assign(**{name: random.standard_normal(700) for name in "abc"})
    y = X.a * X.b > 0
    given = y[:500] ^ (random.random(500) < 0.15)
    ge.save(ge.RobustClassifier(n_jobs=1, random_state=0).fit(X[:500], given), tmp_path / "model")
    assert ge.load(tmp_path / "model").score(X[500:], y[500:]) > 0.85


def test_any_library_and_any_cell_can_be_predicted(audited):
    model, X = audited[0].model, NEW.assign(size=0)
    expected = model.predict_proba(X)
    for table in (pl.from_pandas(X), pa.table(X), X.astype({"text": "category"}), X.to_numpy()):
        assert (model.predict_proba(table) == expected).all()
    assert (model.predict_proba(X[3:4]) == expected[3]).all()
    odd = pd.Series([None, "", "?!", "x" * 10**6, "superb " * 10**5, "\ud800", 7], dtype=object)
    for cells in (odd, [np.nan]):
        assert np.isfinite(model.predict_proba(pd.DataFrame({"text": cells, "size": 0}))).all()


def test_a_text_model_file_predicts_the_same_or_is_refused(audited, tmp_path):
    model, X, path = audited[0].model, NEW.assign(size=0)[:5], tmp_path / "model"
    ge.save(model, path)
    for copy in (ge.load(path), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(X) == model.predict_proba(X)).all()
    members = read_members(path)
    for seed in range(40):
        write_members(path, damaged(members, seed))
        try:
            loaded = ge.load(path).set_params(device="cpu")
        except ModelFileError:
            continue
        assert np.isfinite(loaded.predict_proba(X.to_numpy())).all()


@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator_reads_the_words(kind):
    X, y, _ = reviews(200)
    model = small(kind, **({"gamma": 0.02} if kind is ge.SVMEnsembleClassifier else {})).fit(X, y)
    assert model.n_features_in_ == 1
    assert model.score(NEW, NEW_TRUE) > 0.7
    assert getattr(model, "feature_importances_", [1]) == pytest.approx([1])


def test_near_identical_texts_are_copies_but_short_ones_are_not():
    texts = joined([f"{word}{other}" for word in FILLERS for other in "abcdefgh"], 15, n_rows=200)
    texts += [texts[0].upper(), texts[1] + " too", *["thanks"] * 4]
    _, table = features_of(pd.DataFrame({"text": texts}))
    labels = np.arange(len(texts)) % 2
    found = Repeats.find(table.values[:, :1], (0,), labels, 1, table.sparse_rows)
    assert found.copies.as_series(None).to_dict() == {0: 0, 1: 1, 200: 0, 201: 1}
    assert found.identical.rows.tolist() == [0, 200, 202, 203, 204, 205]


@pytest.mark.parametrize("by", ["groups", "copies"])
def test_no_label_reaches_the_votes_on_its_group(by):
    """Labels are random for each author, whose texts share words that no one else has."""
    random, authors = np.random.default_rng(0), np.repeat(np.arange(150), 2)
    own = joined(
        [f"{a}{b}" for a in FILLERS for b in FILLERS], 12 if by == "copies" else 5, " ", 150
    )
    others = joined(FILLERS, 1 if by == "copies" else 5, n_rows=300)
    X = pd.DataFrame(
        {"text": [f"{own[k]} {rest}" for k, rest in zip(authors, others, strict=True)]}
    )
    y = random.integers(2, size=150)[authors]
    model = ge.RobustClassifier(noise=0, oob_score=True, n_jobs=1, random_state=0)
    model.fit(X, y, groups=authors if by == "groups" else None)
    assert roc_auc_score(y, model.oob_decision_function_[:, 1]) < 0.7
    if by == "groups":
        assert roc_auc_score(y, model.fit(X, y).oob_decision_function_[:, 1]) > 0.9


class Encoder:
    """Stands in for a sentence encoder, which knows a synonym that the training texts lack."""

    def __init__(self, name, device, trust_remote_code):
        if name != "known":
            raise OSError(f"{name} is not a valid model identifier")

    def encode(self, texts, **options):
        good = {*TELLING["good"], "excellent"}
        return np.array([[bool(good & set(text.split())), 1] * 8 for text in texts], np.float32)


@pytest.fixture
def sentence_transformers(monkeypatch):
    library = SimpleNamespace(SentenceTransformer=Encoder, get_device_name=lambda: "cpu")
    for name in ("sentence_transformers", "sentence_transformers.util"):
        monkeypatch.setitem(sys.modules, name, library)
    load_encoder.cache_clear()
    yield
    load_encoder.cache_clear()


def test_a_text_model_adds_columns_and_is_named_in_the_file(sentence_transformers, tmp_path):
    X, y, _ = reviews(100)
    ge.save(ge.RobustClassifier(text_model="known", random_state=0).fit(X, y), tmp_path / "model")
    model, new = ge.load(tmp_path / "model"), pd.DataFrame({"text": ["excellent ban", "ban"]})
    assert model.encoder_.transform(new, "test")[:, 1].tolist() == [1, 0]
    assert model.predict(new).tolist() == ["good", "bad"]
    with pytest.raises(ValueError, match="'unknown' cannot be loaded"):
        ge.audit_labels(X, y, text_model="unknown")
    sys.modules["sentence_transformers"] = None
    load_encoder.cache_clear()
    with pytest.raises(RuntimeError, match="'known' needs this package's text extra"):
        model.predict(new)
