"""Translating a scikit-learn classifier into cuML's class of the same name."""

import importlib
from typing import Any

from sklearn.base import clone

from gpu_ensembles.learners.trees.rules import NO_DEPTH_LIMIT

# The classifiers that cuML has under scikit-learn's name, and the module that holds each in both.
CUML_COUNTERPARTS = {
    "KNeighborsClassifier": "neighbors",
    "LinearSVC": "svm",
    "LogisticRegression": "linear_model",
    "RandomForestClassifier": "ensemble",
    "SVC": "svm",
}
# scikit-learn gives a parameter this default before it removes it.
DEPRECATED = "deprecated"
# cuML still reads these. Where scikit-learn has retired one, it gets the value that does nothing.
RETIRED_PARAMETERS: dict[str, dict[str, Any]] = {
    "LinearSVC": {"intercept_scaling": 1},
    "LogisticRegression": {"intercept_scaling": 1, "penalty": DEPRECATED},
    "SVC": {"probability": False},
}


def with_retired_parameters(estimator: Any) -> Any:
    """An unfitted copy with the attributes that cuML expects."""
    copy = clone(estimator)
    for parameter, neutral in RETIRED_PARAMETERS.get(type(estimator).__name__, {}).items():
        if getattr(copy, parameter, DEPRECATED) == DEPRECATED:
            setattr(copy, parameter, neutral)
    return copy


def cuml_counterpart(estimator: Any) -> Any:
    """cuML's version of a scikit-learn estimator, unfitted. Raises ValueError if there is none."""
    name, given = type(estimator).__name__, with_retired_parameters(estimator)
    kind = getattr(importlib.import_module(f"cuml.{CUML_COUNTERPARTS[name]}"), name)
    newer = f"cuML does not know the {name} of this scikit-learn"
    try:
        counterpart = kind.from_sklearn(given)
    except AttributeError as error:
        raise ValueError(f"{newer} ({error})") from error
    except ValueError as error:
        raise ValueError(f"cuML cannot fit this {name}: {error}") from error
    for parameter, value in counterpart.get_params().items():
        if all(each == DEPRECATED for each in (str(value), str(getattr(given, parameter, None)))):
            raise ValueError(f"{newer}, in which {parameter} has been replaced")
    # In cuML this picks how to train. scikit-learn trains one against one, whatever it says.
    if name == "SVC":
        counterpart.set_params(decision_function_shape="ovo")
    # cuML 26.02 would stop at a depth of 16.
    if name == "RandomForestClassifier" and given.max_depth is None:
        counterpart.set_params(max_depth=NO_DEPTH_LIMIT)
    return counterpart
