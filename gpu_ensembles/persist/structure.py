"""Type checks on the parts of a loaded model. Each part checks its own arrays."""

import dataclasses
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.limits import MAX_CLASSES, MAX_MEMBERS
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.learners.codes import Coded
from gpu_ensembles.learners.linear.members import LinearModels, SparseFeatures
from gpu_ensembles.learners.members import Transformer
from gpu_ensembles.learners.scaled import Scaled
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.pool import Pool

# What may stand in a field of each declared type, where that is not the type itself.
ACCEPTED: dict[Any, Any] = {
    Array: np.ndarray,
    Transformer: (Binner, Scaled, SparseFeatures),
    bool: (bool, np.bool_),
    int: Integral,
    float: Real,
}


def _conforms(value: Any, declared: Any) -> bool:
    if get_origin(declared) is tuple:
        kind = get_args(declared)[0]
        return isinstance(value, tuple) and all(isinstance(item, kind) for item in value)
    if isinstance(value, np.ndarray) and (value.dtype.kind not in "biuf" or value.itemsize > 8):
        return False
    if get_origin(declared) is Literal:
        return isinstance(value, str)
    return isinstance(value, ACCEPTED.get(declared, declared))


def check_record(record: Any) -> None:
    for field in dataclasses.fields(record):
        if not _conforms(getattr(record, field.name), field.type):
            raise ValueError(f"{type(record).__name__}.{field.name} has the wrong type")
    if isinstance(record, Coded) and not isinstance(record.binary, Trees):
        raise ValueError("the members of an output code are not trees")
    if isinstance(record, Pool) and any(
        isinstance(part, Ensemble) and isinstance(part.members, Coded) for part in record.parts
    ):
        raise ValueError("an output code cannot be part of a pool")
    if isinstance(record, Ensemble):
        # A kernel that was handed another transformer's features would take bytes for floats.
        for transformer, members in ((Binner, Trees | Coded), (SparseFeatures, LinearModels)):
            if isinstance(record.transformer, transformer) != isinstance(record.members, members):
                raise ValueError("the members do not match their transformer")
        # More votes would overflow the vote counts, and none would leave them empty.
        votes = record.votes
        if len(record) > MAX_MEMBERS or (
            votes is not None and (isinstance(record.members, Coded) or not 0 < votes.sum() < 2**32)
        ):
            raise ValueError("the members' votes do not fit the vote counts")


def check_estimator(estimator: Any) -> None:
    classes = estimator.classes_
    if not isinstance(classes, np.ndarray) or classes.ndim != 1 or len(classes) > MAX_CLASSES:
        raise ValueError("the classes are not a list of labels")
    if len(classes) < 2:
        raise ValueError("there are fewer than two classes")
    if not isinstance(estimator.encoder_, TableEncoder):
        raise ValueError("the encoding of the columns is missing")
    estimator._check_loaded()
