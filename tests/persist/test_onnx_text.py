"""Free text in an exported model, against the features and predictions of Python."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpu_ensembles as ge
from gpu_ensembles.data.encoding import fit_features
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.persist.onnx.graph import Graph, Port
from gpu_ensembles.persist.onnx.protobuf import serialise
from gpu_ensembles.persist.onnx.text import text_product
from tests.persist.exported import onnx_inputs, open_onnx
from tests.persist.test_onnx import assert_refused, assert_same
from tests.small_models import small
from tests.texts import reviews

# Scripts of one to four bytes, letters that fold to several, accents in either order, odd spaces.
PIECES = [
    *"aAbé ,\t\n\xa0\u2003ßİǆﬁ㍿ﷺ½'東京のカ한ก😀\U0001d400\u0301\u0323\ufe0f\u200d",
    "the ",
    "not good ",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
LONG_WORD = "ab" * 499 + "bbaé東"


@pytest.fixture(scope="module")
def check_features():
    """Compares a random projection of all the sparse features."""
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(PIECES, 20)) for _ in range(400)] + [LONG_WORD] * 2
    encoder = fit_features(pd.DataFrame({"t": texts}), "fit", 1, TextOptions("t"))[0]
    matrix = random.normal(size=(encoder.text.n_features, 3)).astype(np.float32)
    graph = Graph({"t", "out"})
    column = graph.add_input("t", np.int32, None)
    product = text_product(encoder.text, [column], np.arange(len(matrix)), matrix)
    session = onnxruntime.InferenceSession(serialise(graph, {"out": Port(product, (3,))}, {}))

    def check(texts):
        rows = encoder.encode(pd.DataFrame({"t": texts}), "predict").sparse_rows
        (found,) = session.run(None, {"t": np.array(texts)[:, None].view(np.int32)})
        np.testing.assert_allclose(found, rows.counts @ (rows.terms @ matrix), atol=2e-5)

    check(texts)
    return check


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(TEXTS | st.text(st.characters(codec="utf-8", min_codepoint=1)), min_size=1))
def test_any_text_gets_the_features_of_python(check_features, texts):
    check_features(texts)


def with_two_texts(n_rows, seed):
    X, y, _ = reviews(n_rows, seed, noise=0.1)
    others = {
        "size": np.arange(n_rows) % 7,
        "note": reviews(n_rows, seed + 9)[0]["text"].str.title(),
    }
    X = X.assign(**others, day=pd.date_range("2024-01-01", periods=n_rows))
    X.loc[::11, "note"] = None
    return X, y


@pytest.mark.parametrize("kind", [ge.RobustClassifier, ge.GradientBoostingClassifier])
def test_a_model_of_text_predicts_the_same(kind, tmp_path):
    model, new = small(kind).fit(*with_two_texts(200, 0)), with_two_texts(300, 1)[0]
    assert kind is not ge.RobustClassifier or "linear" in str(model.composition_)
    assert_same(model, new, tmp_path / "model.onnx")
    session = open_onnx(tmp_path / "model.onnx")
    inputs = onnx_inputs(session, new[:1]) | {"note": np.zeros((1, 0), np.int32)}
    assert session.run(None, inputs)[1] == pytest.approx(model.predict_proba(new[:1]), abs=1e-4)


def test_a_sentence_encoder_and_treelite_are_refused(tmp_path):
    model = small(ge.SubsampledForestClassifier).fit(*reviews(60)[:2])
    with pytest.raises(ValueError, match="Column 'text' cannot be exported: it is a text column"):
        ge.to_treelite(model)
    text = replace(model.encoder_.text, model="some/encoder", model_width=4)
    model.encoder_ = replace(model.encoder_, text=text)
    assert_refused(model, tmp_path, "it runs the text model 'some/encoder'")
