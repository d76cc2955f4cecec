"""One table names the estimators, and all else follows from it."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.utils.estimator_checks import check_estimator

import gpu_ensembles
from gpu_ensembles import SubsampledForestClassifier, save
from tests import commands
from tests.estimators.test_common import EXPECTED_FAILURES

TESTS = Path(__file__).parent
GUIDE = (TESTS.parent / "docs" / "architecture.md").read_text("utf-8")
EXAMPLE = re.search(r"^```python\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)[1]

table = commands.table


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_guides_ensemble_keeps_the_scikit_learn_contract(monkeypatch):
    module = type(sys)("extra_trees")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(EXAMPLE, vars(module))
    model = module.ExtraTreesClassifier(10)
    check_estimator(model, expected_failed_checks=EXPECTED_FAILURES, on_skip=None)


def test_one_file_and_one_row_give_a_method_and_a_model_file(table):
    Path("extra_trees.py").write_text(EXAMPLE, "utf-8")
    run_python(
        """
from gpu_ensembles import catalogue, estimators

estimators.__path__.append(".")
catalogue.ESTIMATORS["ExtraTreesClassifier"] = catalogue.Entry("estimators.extra_trees", "extra")

from gpu_ensembles.cli import main

assert main("fit train.csv --target label --out model --method extra".split()) == 0
assert main("predict model new.csv --out out.csv".split()) == 0
"""
    )
    assert (commands.written()["prediction"] == table["label"]).mean() > 0.8
    with pytest.raises(ValueError, match="ExtraTreesClassifier, which this version does not know"):
        gpu_ensembles.load("model")


def test_a_namesake_of_a_listed_estimator_is_not_saved(tmp_path):
    namesake = type("SubsampledForestClassifier", (SubsampledForestClassifier,), {})
    with pytest.raises(TypeError, match="use pickle"):
        save(namesake(2).fit([[0], [1]], [0, 1]), tmp_path / "model")


def test_loading_imports_no_other_estimator():
    path = TESTS / "saved_models" / "version-1" / "SubsampledForestClassifier.model"
    code = f"import sys, gpu_ensembles; gpu_ensembles.load({str(path)!r}); print(*sys.modules)"
    modules = set(run_python(code).split())
    homes = {f"gpu_ensembles.{each.module}" for each in gpu_ensembles.catalogue.ESTIMATORS.values()}
    assert modules & homes == {"gpu_ensembles.estimators.forest"}
    assert "sklearn.tree" not in modules


def test_type_checkers_see_every_public_name():
    tree = ast.parse(Path(gpu_ensembles.__file__).read_text("utf-8"))
    exported = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)}
    assert exported - {None} == set(gpu_ensembles.__all__)
