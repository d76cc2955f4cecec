"""Choosing the engine together with the device, and saying so when cuML cannot run."""

import importlib
import math
from typing import Any

from sklearn.base import is_classifier

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device, DeviceError, choose_device, why_no_gpu
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.device.notices import warn
from gpu_ensembles.learners.cuml_counterparts import CUML_COUNTERPARTS, cuml_counterpart
from gpu_ensembles.learners.cuml_limits import why_not_this_gpu
from gpu_ensembles.learners.estimator_traits import is_from_cuml
from gpu_ensembles.training.parameters import check_choice

ENGINES = ("auto", "native", "cuml", "sklearn")
CUML_HINT = (
    "install this package's cuml13 extra, or cuml12 if nvidia-smi shows CUDA 12 "
    '(in a checkout: pip install ".[cuml13]")'
)
# The oldest and newest releases whose source this package was checked against, as (year, month).
OLDEST_CUML, NEWEST_CUML = (26, 2), (26, 10)

_announced: set[str] = set()


class EngineFallbackWarning(UserWarning):
    """engine="cuml" was asked for, and scikit-learn runs instead."""


def _announce(topic: str, message: str, category: type[Warning]) -> None:
    if topic not in _announced:
        _announced.add(topic)
        warn(message, category)


def why_no_cuml() -> str | None:
    """What stops cuML from being used, or None. A release newer than ours gets a warning."""
    try:
        version = importlib.import_module("cuml").__version__
    # A broken install fails in its loaders of shared libraries, with errors of any type.
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cuml"
        cause = "is not installed" if absent else f"does not import ({error})"
        return f"cuML {cause}; {CUML_HINT}"
    release = tuple(map(int, version.split(".")[:2]))
    span = " to ".join(f"{year}.{month:02}" for year, month in (OLDEST_CUML, NEWEST_CUML))
    supported = f"gpu_ensembles supports cuML {span}"
    if release < OLDEST_CUML:
        return f"cuML {version} is too old, as {supported}; {CUML_HINT}"
    if release > NEWEST_CUML:
        message = f"{supported}, and will try {version}. `gpu-ensembles doctor` checks its fits."
        _announce("release", message, UserWarning)
    return None


def _why_no_counterpart(estimator: Any) -> str | None:
    try:
        if estimator is not None and not is_from_cuml(estimator):
            cuml_counterpart(estimator)
    except ValueError as error:
        return str(error)
    return None


def check_engine(engine: Any, estimator: Any = None) -> None:
    """Refuse an engine that cannot fit this estimator. The result is the same on any machine."""
    check_choice("engine", engine, ENGINES)
    if estimator is None:
        return
    if isinstance(estimator, type) or not _is_classifier(estimator):
        raise ValueError(
            "estimator must be a scikit-learn or cuML classifier, or a Pipeline that ends in one, "
            f"not {estimator!r}."
        )
    kind, from_cuml = type(estimator), is_from_cuml(estimator)
    if engine == "native" or (engine == "sklearn" and from_cuml):
        raise ValueError(
            f'engine={engine!r} cannot fit this {kind.__name__}; leave engine at "auto".'
        )
    has_counterpart = kind.__name__ in CUML_COUNTERPARTS and kind.__module__.startswith("sklearn.")
    if engine == "cuml" and not (from_cuml or has_counterpart):
        raise ValueError(
            f"engine='cuml' has no counterpart of {kind.__name__}, only of scikit-learn's "
            f'{", ".join(CUML_COUNTERPARTS)}. Pass a cuML estimator, or leave engine at "auto".'
        )


def _is_classifier(estimator: Any) -> bool:
    if not all(hasattr(estimator, name) for name in ("fit", "predict", "get_params")):
        return False
    return not hasattr(estimator, "__sklearn_tags__") or is_classifier(estimator)


def choose_engine(
    engine: str, request: str, n_jobs: int | None, data: Array, work: float, estimator: Any = None
) -> tuple[str, Device]:
    """The engine that will run, and the device for the `request`, as in `choose_device`."""
    needs_cuml = estimator is not None and is_from_cuml(estimator)
    if engine != "cuml" and not needs_cuml:
        if engine != "sklearn" and estimator is None:
            return "native", choose_device(request, n_jobs, data, work)
        # scikit-learn fits on the host; a GPU that is named still draws and counts.
        return "sklearn", choose_device("cpu" if request == "auto" else request, n_jobs, data, work)

    # cuML's extra brings CuPy too, so its hint is the one to give when both are missing.
    is_named = str(request).startswith("cuda")
    refusal = f"engine='cuml' cannot be used on device={request!r}"
    if is_named and (obstacle := why_no_cuml()):
        raise DeviceError(f"{refusal}: {obstacle}.")
    device = choose_device(request, n_jobs, data, math.inf)
    if isinstance(device, Gpu):
        obstacle = why_no_cuml() or why_not_this_gpu(device)
        if is_named and obstacle:
            raise DeviceError(f"{refusal}: {obstacle}.")
        obstacle = obstacle or _why_no_counterpart(estimator)
        if is_named and obstacle:
            raise ValueError(f"{refusal}: {obstacle}.")
    else:
        obstacle = "device='cpu' was asked for" if request == "cpu" else why_no_gpu(0)
    if obstacle is None and isinstance(device, Gpu):
        return "cuml", device
    if needs_cuml:
        raise DeviceError(
            f"A cuML estimator needs a GPU, but {obstacle}. For a script that runs anywhere, pass "
            "scikit-learn's estimator of the same name with engine='cuml'."
        )
    message = f"engine='cuml' falls back to scikit-learn on the CPU: {obstacle}."
    _announce(message, message, EngineFallbackWarning)
    return "sklearn", choose_device("cpu", n_jobs, data, work)
