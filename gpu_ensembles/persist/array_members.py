"""Arrays as `.npy` members of an uncompressed zip.

NumPy reads and writes the headers. The contents go straight between the file and the array, which
`np.lib.format.read_array` on a zip member would copy, and checksum on the same thread.
"""

import io
import math
import re
import struct
import sys
import zipfile
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpu_ensembles.device.arrays import spans_of

# While one piece is read, the checksum of the one before it is taken.
PIECE_BYTES = 2**22
# More than the headers of the zip and of NumPy add to a member.
HEADER_BYTES = 1024
# Numbers, times and text: no objects, no records and nothing of size zero.
DTYPE = r"[<>|][biufcmMSU][1-9]\d*(?:\[(?:[1-9]\d*)?[a-zA-Z]+\])?"
# A zip member's own header ends with the lengths of two fields that come before its content.
ZIP_HEADER = struct.Struct("<26xHH")


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.ravel("A").view(np.uint8).data


def check_storable(array: np.ndarray) -> None:
    if not re.fullmatch(DTYPE, array.dtype.str):
        raise TypeError(
            f"An array of {array.dtype} cannot go into a model file; use pickle for this model."
        )


def write_array(archive: zipfile.ZipFile, index: int, array: np.ndarray) -> None:
    header = np.lib.format.header_data_from_array_1_0(array)
    with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, header)
        content = _bytes_of(array)
        for piece in spans_of(len(content), PIECE_BYTES):
            member.write(content[piece])


class ArrayReader:
    """Reads each array at most once, so that all of them take no more memory than the file."""

    def __init__(self, archive: zipfile.ZipFile, file: io.BufferedReader, file_bytes: int) -> None:
        self._file, self._file_bytes = file, file_bytes
        self._unread = {member.filename: member for member in archive.infolist()}

    def __call__(self, index: int) -> np.ndarray:
        member = self._unread.pop(f"{index}.npy", None)
        if member is None:
            raise ValueError(f"array {index!r:.20} is missing or is used twice")
        self._file.seek(member.header_offset)
        start = self._file.seek(sum(ZIP_HEADER.unpack(self._file.read(ZIP_HEADER.size))), 1)
        header = io.BytesIO(self._file.read(HEADER_BYTES))
        array = self._allocate(header, member)
        self._file.seek(start + header.tell())
        checksum = zlib.crc32(header.getvalue()[: header.tell()])
        if self._fill(_bytes_of(array), checksum) != member.CRC:
            raise ValueError(f"{member.filename} fails its checksum")
        if array.dtype.kind == "U" and array.size:
            characters = array.ravel("A").view(f"{array.dtype.str[0]}u4")
            if characters.max() > sys.maxunicode:
                raise ValueError(f"{member.filename} holds text that is not Unicode")
        return array

    def _allocate(self, header: io.BytesIO, member: zipfile.ZipInfo) -> np.ndarray:
        """The empty array that `header` describes, if that has exactly the member's size."""
        try:
            version = np.lib.format.read_magic(header)
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
        # Python's parser reports a deeply nested header as a lack of memory.
        except (ValueError, MemoryError) as error:
            raise ValueError(f"{member.filename} has no valid header: {error}") from error
        if version != (1, 0) or not re.fullmatch(DTYPE, dtype.str):
            raise ValueError(f"{member.filename} is not an array of numbers, times or text")
        # An empty array takes no memory, but its sum along the empty axis would.
        extent = math.prod(filter(None, shape))
        n_bytes = header.tell() + math.prod(shape) * dtype.itemsize
        if n_bytes != member.file_size or extent > self._file_bytes or min(shape, default=0) < 0:
            raise ValueError(f"{member.filename} does not have the size that it states")
        return np.empty(shape, dtype, "F" if is_fortran else "C")

    def _fill(self, content: memoryview, checksum: int) -> int:
        """Read into `content`, and return the checksum continued over it."""
        if len(content) <= PIECE_BYTES:
            return zlib.crc32(self._read_into(content), checksum)

        def take(piece: memoryview) -> None:
            nonlocal checksum
            checksum = zlib.crc32(piece, checksum)

        # A single worker takes the pieces in order.
        with ThreadPoolExecutor(1, "gpu_ensembles") as worker:
            for piece in spans_of(len(content), PIECE_BYTES):
                worker.submit(take, self._read_into(content[piece]))
        return checksum

    def _read_into(self, piece: memoryview) -> memoryview:
        if self._file.readinto(piece) != len(piece):
            raise ValueError("it ends early")
        return piece
