"""What the SVM ensemble assumes of cuML's SVC, against the installed package."""

import inspect
import warnings

from cuml.svm import SVC

from gpu_ensembles.learners.svm.library_solvers import CumlSolver
from tests.cuml_svc_double import SVC_ATTRIBUTES, SVC_KEYWORDS, BinarySVC


def test_the_svc_takes_our_keywords():
    settings = CumlSolver.settings({"C": 2.0, "tol": 1e-3, "max_iter": 10_000}, 0.5, 300)
    with warnings.catch_warnings(action="error"):
        held = SVC(**settings).get_params()
    assert settings.keys() == SVC_KEYWORDS.keys()
    assert {name: held[name] for name in settings} == settings


def test_the_double_has_its_fit_and_its_attributes():
    real, double = (list(inspect.signature(kind.fit).parameters) for kind in (SVC, BinarySVC))
    assert real[:4] == double
    assert [name for name in SVC_ATTRIBUTES if name not in SVC.__doc__] == []
