"""What can be told about a user's estimator, or Pipeline, before it is fitted."""

from typing import Any

from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

# Steps that select columns or encode text, under the names that scikit-learn and cuML share.
TABLE_READERS = {
    "ColumnTransformer",
    "FunctionTransformer",
    "OneHotEncoder",
    "OrdinalEncoder",
    "TargetEncoder",
}


def parts_of(estimator: Any) -> list[Any]:
    """The estimator and all those nested in it."""
    nested = estimator.get_params(deep=True).values()
    return [estimator, *(v for v in nested if hasattr(v, "fit") and not isinstance(v, type))]


def _library(part: Any) -> str:
    return type(part).__module__.partition(".")[0]


def _class_names(part: Any) -> set[str]:
    return {kind.__name__ for kind in type(part).__mro__}


def is_from_cuml(estimator: Any) -> bool:
    return any(_library(part) == "cuml" for part in parts_of(estimator))


def cuml_forests(estimator: Any) -> list[Any]:
    parts = (part for part in parts_of(estimator) if _library(part) == "cuml")
    return [part for part in parts if "RandomForestClassifier" in _class_names(part)]


def reads_tables(estimator: Any) -> bool:
    """Whether it deals with columns itself. An unknown transformer is taken to do so."""
    return any(
        _class_names(part) & TABLE_READERS
        or (hasattr(part, "transform") and _library(part) not in ("sklearn", "cuml"))
        or not isinstance(getattr(part, "categorical_features", None), str | None)
        or _library(part) == "gpu_ensembles"
        for part in parts_of(estimator)
    )


def takes_missing(estimator: Any) -> bool:
    if any(name.endswith("Imputer") for part in parts_of(estimator) for name in _class_names(part)):
        return True
    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    return all(
        hasattr(step, "__sklearn_tags__") and get_tags(step).input_tags.allow_nan for step in steps
    )


def gives_probabilities(estimator: Any) -> bool:
    # cuML 26.02's SVMs have the method even where it can only raise.
    _, last = getattr(estimator, "steps", [("", estimator)])[-1]
    return hasattr(estimator, "predict_proba") and getattr(last, "probability", None) is not False


def takes_weights(estimator: Any) -> bool:
    # A wrapper may accept weights that its parts do not, and cuML's multiclass SVC ignores them
    # before 26.10. Repeated rows always count.
    alone = len(parts_of(estimator)) == 1
    return alone and not is_from_cuml(estimator) and has_fit_parameter(estimator, "sample_weight")


def shares_a_generator(estimator: Any) -> bool:
    """Whether it uses libsvm's or liblinear's global generator, which threads would disturb."""
    return any(
        getattr(part, "probability", None) is True
        or getattr(part, "solver", None) == "liblinear"
        or "LinearSVC" in _class_names(part)
        for part in parts_of(estimator)
        if _library(part) != "cuml"
    )


def tolerate_new_categories(estimator: Any) -> None:
    """Make its encoders accept unseen categories, since a sample routinely lacks some."""
    for part in parts_of(estimator):
        if getattr(part, "handle_unknown", None) != "error":
            continue
        if "OneHotEncoder" in _class_names(part):
            part.set_params(handle_unknown="ignore")
        elif "OrdinalEncoder" in _class_names(part) and hasattr(part, "unknown_value"):
            part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
