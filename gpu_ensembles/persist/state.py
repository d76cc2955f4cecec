"""A fitted estimator as JSON and flat arrays, and back. Only listed types can be built."""

import datetime as dt
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from gpu_ensembles.catalogue import ESTIMATORS, estimator_class, is_listed
from gpu_ensembles.device.notices import warn
from gpu_ensembles.models.predictor import Predictor, fitted_names
from gpu_ensembles.persist.array_members import check_storable
from gpu_ensembles.persist.migrations import migrate
from gpu_ensembles.persist.records import RECORD_NAMES, RECORDS
from gpu_ensembles.persist.structure import check_estimator, check_record


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    # NumPy takes the position in the 624 words on trust, and would read outside them.
    if not isinstance(state, tuple) or not 0 <= state[2] <= 624:
        raise ValueError("its random_state is not a state of the Mersenne Twister")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


# Labels and parameters beyond JSON's own types: how each is taken apart and put together.
# A subclass comes before its base.
VALUES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, list, tuple),
    "dict": (Mapping, lambda mapping: [list(pair) for pair in mapping.items()], dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "timestamp": (
        pd.Timestamp,
        lambda time: [time.isoformat(), getattr(time.tz, "key", None)],
        lambda parts: pd.Timestamp(parts[0], tz=parts[1] and ZoneInfo(parts[1])),
    ),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: pd.Timedelta(span).isoformat(), pd.Timedelta),
    "period": (pd.Period, lambda p: [str(p), p.freqstr], lambda parts: pd.Period(*parts)),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], lambda p: pd.Interval(*p)),
    "frame": (
        pd.DataFrame,
        lambda frame: [frame.to_numpy(), *(axis.tolist() for axis in frame.axes)],
        lambda parts: pd.DataFrame(*parts),
    ),
    "random_state": (np.random.RandomState, lambda state: state.get_state(), _random_state),
}


def flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` as JSON data. Its arrays are appended to `arrays`, and stand as their indices."""
    name = type(value).__name__
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list):
        return [flatten(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": flatten(value.tolist(), arrays)}
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(np.asarray(value))
        check_storable(arrays[-1])
        return {"array": len(arrays) - 1}
    if tag := RECORD_NAMES.get(type(value)):
        return {tag: _flatten_each(RECORDS[tag].write(value), arrays)}
    if is_listed(value):
        return {name: _flatten_estimator(value, arrays)}
    for tag, (kind, take_apart, _) in VALUES.items():
        if isinstance(value, kind):
            return {tag: flatten(take_apart(value), arrays)}
    raise TypeError(
        f"A {name} cannot go into a model file, which holds no code; use pickle for this model."
    )


def _flatten_each(values: dict[str, Any], arrays: list[np.ndarray]) -> dict[str, Any]:
    return {name: flatten(value, arrays) for name, value in values.items()}


def _flatten_estimator(estimator: Any, arrays: list[np.ndarray]) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    if callable(parameters.get("scoring")):
        warn(
            "A model file holds no code, so the callable `scoring` is left out. The model predicts "
            "the same; set `scoring` again before you refit it."
        )
        parameters["scoring"] = None
    # As for pickle, results that are on a cluster stay there.
    state = estimator.__getstate__()
    fitted = {name: state[name] for name in fitted_names(estimator) if name in state}
    return {
        "parameters": _flatten_each(parameters, arrays),
        "fitted": _flatten_each(fitted, arrays),
    }


def rebuild(data: Any, read_array: Callable[[int], np.ndarray], version: int) -> Any:
    """The inverse of `flatten`, for data in this version of the format."""
    if isinstance(data, list):
        return [rebuild(item, read_array, version) for item in data]
    if not isinstance(data, dict):
        return data

    def rebuild_each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: rebuild(value, read_array, version) for name, value in values.items()}

    ((tag, content),) = data.items()
    if tag == "array":
        array = read_array(content)
        return array if array.ndim else array[()]
    if tag == "objects":
        return np.fromiter(rebuild(content, read_array, version), object)
    if tag in RECORDS:
        record = RECORDS[tag].read(migrate(tag, rebuild_each(content), version))
        check_record(record)
        return record
    if tag in ESTIMATORS:
        estimator = estimator_class(tag)(**rebuild_each(content["parameters"]))
        return _restore(estimator, tag, rebuild_each(content["fitted"]), version)
    if tag not in VALUES:
        raise ValueError(f"it holds a {tag}, which this version does not know")
    return VALUES[tag][2](rebuild(content, read_array, version))


def rebuild_predictor(data: Any, read_array: Callable[[int], np.ndarray], version: int) -> Any:
    """As `rebuild` for a fitted estimator, but only a `Predictor` if that predicts the same."""
    ((tag, content),) = data.items()
    if tag not in ESTIMATORS or not ESTIMATORS[tag].predicts_by_vote:
        return rebuild(data, read_array, version)
    predictor = Predictor()
    predictor.device = "auto"
    predictor.n_jobs = rebuild(content["parameters"].get("n_jobs"), read_array, version)
    fitted = {name: rebuild(each, read_array, version) for name, each in content["fitted"].items()}
    return _restore(predictor, tag, fitted, version)


def _restore(estimator: Any, tag: str, fitted: dict[str, Any], version: int) -> Any:
    fitted = fitted and migrate(tag, fitted, version)
    vars(estimator).update(fitted)
    if len(fitted_names(estimator)) != len(fitted):
        raise ValueError("it names an attribute that no fit sets")
    if fitted:
        check_estimator(estimator)
    return estimator
