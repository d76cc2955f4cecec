"""Files that an earlier version wrote must keep loading, and predict the same.

A new format version adds a folder, with `python -m tests.persist.test_saved_models`.
None is rewritten.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from gpu_ensembles import load, save
from gpu_ensembles.persist.model_file import FORMAT_VERSION
from tests.estimators.test_serving import NEW_ROWS, fit
from tests.small_models import KINDS

FOLDER = Path(__file__).parents[1] / "saved_models"
ROWS = NEW_ROWS[:12]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.model")), ids=lambda path: path.stem)
def test_a_kept_model_predicts_as_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    model = load(path)
    assert model.classes_.tolist() == expected["classes"]
    assert model.predict_proba(ROWS) == pytest.approx(np.array(expected["shares"]), abs=1e-4)


def test_every_format_version_has_kept_models():
    versions = {path.parent.name for path in FOLDER.glob("*/*.model")}
    assert versions == {f"version-{number + 1}" for number in range(FORMAT_VERSION)}


if __name__ == "__main__":
    (folder := FOLDER / f"version-{FORMAT_VERSION}").mkdir()
    for kind in KINDS:
        model = fit(kind)
        save(model, folder / f"{kind.__name__}.model")
        probabilities = model.predict_proba(ROWS).round(6).tolist()
        answers = json.dumps({"classes": model.classes_.tolist(), "shares": probabilities})
        (folder / f"{kind.__name__}.json").write_text(answers + "\n", "utf-8")
