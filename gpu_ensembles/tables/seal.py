"""A hidden file beside an output, whose digest shows that nobody has changed the output since.

A reviewer's work can be anything: a note, a colour, a deleted row. Only the bytes show all of it.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from gpu_ensembles.data.atomic import atomic_write


def _seal_of(path: str) -> Path:
    file = Path(path).resolve()
    return file.with_name(f".{file.name}.sha256")


def _digest(path: str) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def seal(path: str) -> None:
    """Without its seal a file counts as changed, so a failure to write one loses nothing."""
    if Path(path).is_file():
        with suppress(OSError), atomic_write(_seal_of(path)) as file:
            file.write(_digest(path))


def is_sealed(path: str) -> bool:
    try:
        return _seal_of(path).read_bytes() == _digest(path)
    except OSError:
        return False
