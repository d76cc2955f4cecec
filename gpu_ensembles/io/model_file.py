"""The model file: an uncompressed zip of `model.json` and numbered `.npy` arrays."""

import io
import json
import os
import zipfile
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpu_ensembles import __version__
from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.io.state import ESTIMATORS, flatten, rebuild

FORMAT = "gpu_ensembles model"
FORMAT_VERSION = 1


class ModelFileError(ValueError):
    """The file is not a whole model that this version can read."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file that holds no code. A failure leaves `path` as it was."""
    if type(model) not in ESTIMATORS.values():
        raise TypeError(
            f"save(model, path) takes an estimator of this library, not a {type(model).__name__}; "
            "use pickle for others."
        )
    check_is_fitted(model)
    arrays: list[np.ndarray] = []
    header = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
    text = json.dumps(header | {"model": flatten(model, arrays)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so one model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo("model.json"), text)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It predicts on any machine, with or without a GPU.

    Checksums, shapes and indices are all checked: a cut or damaged file raises ModelFileError.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_model(archive, path)
        except ModelFileError:
            raise
        # Damage can surface as almost any error of zipfile, json, NumPy or a constructor.
        except Exception as error:
            message = f"{path} is damaged, or is not a model file of gpu_ensembles: {error}"
            raise ModelFileError(message) from error


def _read_model(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Any:
    # Uncompressed, a file cannot ask for more memory than its own size.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is compressed")
    document = json.loads(archive.read("model.json"))
    if document["format"] != FORMAT:
        raise ValueError("its format has another name")
    if document["version"] != FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {document['version']}, written by gpu_ensembles "
            f"{document['written_by']}. This is {__version__}, which reads version "
            f"{FORMAT_VERSION}: upgrade to open it."
        )

    def read_array(index: int) -> np.ndarray:
        # Reading the member to its end is what verifies its checksum.
        return np.load(io.BytesIO(archive.read(f"{index}.npy")), allow_pickle=False)

    model = rebuild(document["model"], read_array)
    if type(model) not in ESTIMATORS.values() or not hasattr(model, "classes_"):
        raise ValueError("it holds no fitted estimator")
    return model
