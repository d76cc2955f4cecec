"""Copying a text file byte for byte, but for some spans of its characters."""

import codecs
import gzip
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.tables.correcting.corrections import refusal
from gpu_ensembles.tables.options import quoted
from gpu_ensembles.tables.text_file import TextFile

BLOCK_CHARACTERS = 2**20
# For the encodings whose reader drops a byte order mark: the codec that follows each mark.
_MARKS = {
    "utf-8": {codecs.BOM_UTF8: "utf-8"},
    "utf-8-sig": {codecs.BOM_UTF8: "utf-8", b"": "utf-8"},
    "utf-16": {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"},
    "utf-32": {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"},
}


class Edit(NamedTuple):
    """`text` replaces the characters from `start` to `end`, which are in the table's `row`."""

    start: int
    end: int
    text: str
    row: int


def write_edited(file: TextFile, edits: Iterable[Edit], path: str) -> None:
    with ExitStack() as stack:
        text, raw = stack.enter_context(file.open_text()), stack.enter_context(file.open_bytes())
        out: Any = stack.enter_context(atomic_write(path))
        if file.compression:
            out = stack.enter_context(gzip.GzipFile("", "wb", 6, out, mtime=0))
        mark, codec = _mark_and_codec(file)
        out.write(raw.read(len(mark)))
        done = 0
        for edit in sorted(edits):
            for first in range(done, edit.start, BLOCK_CHARACTERS):
                characters = text.read(min(BLOCK_CHARACTERS, edit.start - first))
                out.write(_bytes_of(characters, raw, codec, file))
            _bytes_of(text.read(edit.end - edit.start), raw, codec, file)
            try:
                out.write(edit.text.encode(codec))
            except UnicodeEncodeError:
                reason = f"{codec} cannot hold {quoted(edit.text)}, for row {edit.row}."
                raise refusal(file.path, reason) from None
            done = edit.end
        while block := raw.read(BLOCK_CHARACTERS):
            out.write(block)


def _mark_and_codec(file: TextFile) -> tuple[bytes, str]:
    with file.open_bytes() as raw:
        head = raw.read(4)
    marks = _MARKS.get(file.encoding, {}).items()
    return next((each for each in marks if head.startswith(each[0])), (b"", file.encoding))


def _bytes_of(characters: str, raw: IO[bytes], codec: str, file: TextFile) -> bytes:
    """The file's own bytes, since a code page may have two codes for one character."""
    content = raw.read(len(characters.encode(codec)))
    if content.decode(codec, "replace") != characters:
        raise refusal(file.path, f"its encoding, {codec}, has no fixed bytes for each character.")
    return content
