"""The model file: an uncompressed zip of `model.json` and numbered `.npy` arrays."""

import json
import os
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_ensembles import __version__
from gpu_ensembles.catalogue import is_listed
from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.data.limits import MAX_DESCRIPTION_BYTES, MAX_MODEL_BYTES
from gpu_ensembles.persist.array_members import HEADER_BYTES, ArrayReader, write_array
from gpu_ensembles.persist.migrations import FORMAT_VERSION
from gpu_ensembles.persist.state import flatten, rebuild, rebuild_predictor

FORMAT = "gpu_ensembles model"
DESCRIPTION = "model.json"


class ModelFileError(ValueError):
    """The file is not a whole model that this version can read, or is past the limits."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file that holds no code. A failure leaves `path` as it was.

    A model that holds code, such as your own `estimator`, raises TypeError: use pickle for it.
    """
    from sklearn.utils.validation import check_is_fitted  # slow to import, and loading needs none

    if not is_listed(model):
        raise TypeError(
            f"save(model, path) takes an estimator of this library, not a {type(model).__name__}; "
            "use pickle for others."
        )
    check_is_fitted(model)
    arrays: list[np.ndarray] = []
    header = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": __version__}
    description = flatten(model, arrays)
    text = json.dumps(header | {"model": description}).encode()
    n_bytes = len(text) + HEADER_BYTES + sum(array.nbytes + HEADER_BYTES for array in arrays)
    _check_size("The model", n_bytes, MAX_MODEL_BYTES)
    _check_size("The model's list of names and labels", len(text), MAX_DESCRIPTION_BYTES)
    # A parameter that was set after the fit, for one, may be something that `load` refuses.
    try:
        rebuild(description, arrays.__getitem__, FORMAT_VERSION)
    except ValueError as error:
        raise ValueError(
            f"The model is not saved, since it could not be loaded: {error}"
        ) from error
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so one model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), text)
        for index, array in enumerate(arrays):
            write_array(archive, index, array)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It predicts on any machine, with or without a GPU.

    Checksums, shapes and indices are all checked: a cut or damaged file raises ModelFileError.
    """
    return _load(path, rebuild)


def load_predictor(path: str | os.PathLike[str]) -> Any:
    """As `load`, for a caller that only predicts: most models then need no scikit-learn."""
    return _load(path, rebuild_predictor)


def _load(path: str | os.PathLike[str], build: Callable[..., Any]) -> Any:
    with open(path, "rb") as file:
        n_bytes = os.fstat(file.fileno()).st_size
        _check_size(str(path), n_bytes, MAX_MODEL_BYTES)
        try:
            # A device such as /dev/zero has no size, and zipfile would read it without end.
            if n_bytes == 0:
                raise ValueError("it is empty, or is not a plain file")
            with zipfile.ZipFile(file) as archive:
                document = _read_description(archive, n_bytes, path)
                arrays = ArrayReader(archive, file, n_bytes)
                model = build(document["model"], arrays, document["version"])
            if not hasattr(model, "encoder_"):
                raise ValueError("it holds no fitted estimator")
            return model
        # Memory is asked for in proportion to the file, so a lack of it is no sign of damage.
        except (ModelFileError, MemoryError):
            raise
        # Damage can surface as almost any error of zipfile, json, NumPy or a constructor.
        except Exception as error:
            message = f"{path} is damaged, or is not a model file of gpu_ensembles: {error}"
            raise ModelFileError(message) from error


def _check_size(what: str, n_bytes: int, limit: int) -> None:
    if n_bytes > limit:
        raise ModelFileError(f"{what} takes {n_bytes:,} bytes; the limit is {limit:,}.")


def _read_description(archive: zipfile.ZipFile, n_bytes: int, path: str | os.PathLike[str]) -> Any:
    # Uncompressed and with no overlap, members cannot ask for more memory than the file's size.
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it is compressed")
    if sum(max(member.file_size, member.compress_size) for member in members) > n_bytes:
        raise ValueError("its members are larger than the whole")
    text_bytes = archive.getinfo(DESCRIPTION).compress_size
    _check_size(f"The list of names and labels in {path}", text_bytes, MAX_DESCRIPTION_BYTES)
    document = json.loads(archive.read(DESCRIPTION))
    if document["format"] != FORMAT:
        raise ValueError("its format has another name")
    if document["version"] not in range(1, FORMAT_VERSION + 1):
        raise ModelFileError(
            f"{path} has format version {document['version']}, written by gpu_ensembles "
            f"{document['written_by']}. This is {__version__}, which reads up to version "
            f"{FORMAT_VERSION}: upgrade to open it."
        )
    return document
