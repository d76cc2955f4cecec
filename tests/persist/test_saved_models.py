"""Files that an earlier version wrote must keep loading, and predict the same.

A new format version adds a folder, with `python -m tests.persist.test_saved_models`.
None is rewritten.
"""

import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpu_ensembles import RobustClassifier, SubsampledForestClassifier, load, save
from gpu_ensembles.persist.model_file import FORMAT_VERSION, load_predictor
from gpu_ensembles.persist.records import RECORDS
from gpu_ensembles.training.pool import boosted
from tests.estimators.test_serving import NEW_ROWS, fit
from tests.small_models import KINDS, small
from tests.texts import reviews

FOLDER = Path(__file__).parents[1] / "saved_models"
ROWS = NEW_ROWS[:12]


def rows_for(path):
    kept = json.loads(path.with_suffix(".json").read_text("utf-8"))
    return pd.DataFrame(kept["rows"]) if "rows" in kept else ROWS


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.model")), ids=lambda path: path.stem)
def test_a_kept_model_predicts_as_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    model = load(path)
    assert model.classes_.tolist() == expected["classes"]
    found = model.predict_proba(rows_for(path))
    assert found == pytest.approx(np.array(expected["shares"]), abs=1e-4)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.model")), ids=lambda path: path.stem)
def test_a_predictor_answers_as_the_whole_estimator_does(path):
    predictor, model = load_predictor(path), load(path)
    rows = rows_for(path)
    assert np.array_equal(predictor.predict(rows), model.predict(rows))
    assert np.array_equal(predictor.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("folder", sorted(FOLDER.iterdir()), ids=lambda path: path.name)
def test_a_kept_model_has_the_attributes_that_came_later(folder):
    pool = load(folder / "HeterogeneousEnsembleClassifier.model")
    boosting = load(folder / "VoteBoostingClassifier.model")
    assert pool.noise_matrix_.sum(axis=1) == pytest.approx(np.ones(len(pool.classes_)))
    assert 0 < boosting.sampling_rate_ <= 1
    if folder.name == "version-1":
        assert (pool.noise_matrix_.diagonal() == 1).all()
        assert boosting.sampling_rate_ == 1


def test_every_format_version_has_kept_models():
    versions = {path.parent.name for path in FOLDER.glob("*/*.model")}
    assert versions == {f"version-{number + 1}" for number in range(FORMAT_VERSION)}


def test_the_current_version_has_a_model_with_every_record():
    paths = (FOLDER / f"version-{FORMAT_VERSION}").glob("*.model")
    text = b"".join(ZipFile(path).read("model.json") for path in paths).decode()
    assert [name for name in RECORDS if f'"{name}"' not in text] == []


def cut_down(model, *wanted):
    """With only the first part of its pool that has each of these words in its name."""
    names, pool = list(model.composition_), model.model_.pool
    assert len(names) == len(pool.parts)
    kept = [next(k for k, name in enumerate(names) if word in name) for word in wanted]
    pool = replace(pool, parts=tuple(pool.parts[k] for k in kept), weights=pool.weights[kept])
    model.model_ = replace(model.model_, pool=pool)
    return model


def models_of_other_tables():
    """By name: a model with parts that the common table does not call for, and its table."""
    random = np.random.default_rng(0)
    X, y, _ = reviews(100)
    X = pd.DataFrame({"text": X["text"].str.upper() + ", Café 東京", "size": random.random(100)})
    yield "text", cut_down(small(RobustClassifier).fit(X, y), "linear", "forest"), X

    shops = random.integers(0, 100, 1000)
    X = pd.DataFrame({"shop": [f"shop {k}" for k in shops]})
    y = random.integers(0, 2, 100)[shops] ^ (random.random(1000) < 0.3)
    with patch.object(boosted, "MIN_ROWS", 0):
        model = small(RobustClassifier).fit(X, y)
    yield "boosted-pool", cut_down(model, "boosted", "large-leaved"), X

    X = pd.DataFrame({"size": random.random(60)})
    true = (X["size"] > 0.5).astype(int)
    y = true ^ (random.random(60) < 0.2)
    yield "reviewed", cut_down(small(RobustClassifier).fit(X, y, reviewed=true[:25]), "forest"), X

    matrix = sparse.random(40, 8, 0.3, format="csr", random_state=0)
    model = small(SubsampledForestClassifier).fit(matrix, np.arange(40) % 2)
    yield "sparse", model, pd.DataFrame(matrix.toarray().round(1))


def keep(path, model, rows):
    save(model, path)
    answers = {"classes": model.classes_.tolist()}
    answers["shares"] = model.predict_proba(rows).round(6).tolist()
    answers |= {} if rows is ROWS else {"rows": rows.to_dict("list")}
    path.with_suffix(".json").write_text(json.dumps(answers) + "\n", "utf-8")


if __name__ == "__main__":
    (folder := FOLDER / f"version-{FORMAT_VERSION}").mkdir()
    for kind in KINDS:
        keep(folder / f"{kind.__name__}.model", fit(kind), ROWS)
    for name, model, table in models_of_other_tables():
        keep(folder / f"{name}.model", model, table[:12])
