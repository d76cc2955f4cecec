"""Normalises text, and helps to work on Arrow text columns."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Marks for a missing value among words. "NA" may be Namibia and "None" an answer, so both stay.
MISSING_TEXT = ("", "?", "nan", "NaN", "#N/A")


def tidy(text: str) -> str:
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def tidied(cells: pa.Array) -> pa.Array:
    """Apply `tidy` to each cell. Only those that it might change pass through Python."""
    odd = pc.match_substring_regex(cells, "^ | $|[^ -~]")
    changed = pa.array(map(tidy, cells.filter(odd).to_pylist()), pa.string())
    return pc.replace_with_mask(cells, odd, changed) if len(changed) else cells


def folded(name: str) -> str:
    return " ".join(tidy(name).casefold().split())


def is_text(column: pa.ChunkedArray) -> bool:
    return str(column.type) in ("string", "large_string", "string_view")


def is_opaque(column: pa.ChunkedArray) -> bool:
    """Whether it holds bytes, lists, records or an extension type, none of which casts to text."""
    kind = column.type
    return (
        isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind) or pa.types.is_nested(kind)
    )


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return (column if column.type == pa.string() else column.cast(pa.string())).fill_null("")


def distinct(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct cells of a column as text, and each row's index among them."""
    # Integers are made distinct first, so that fewer have to be converted to text.
    column = column if pa.types.is_integer(column.type) else as_text(column)
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return as_text(encoded.dictionary), encoded.indices.to_numpy()


def may_hold(text: pa.ChunkedArray, characters: bytes) -> bool:
    """Whether any cell may hold one of `characters`. Searching the raw bytes is much faster."""
    blocks = (bytes(part.buffers()[2] or b"") for part in text.chunks)
    return any(character in block for block in blocks for character in characters)


def may_have_spaces(text: pa.ChunkedArray) -> bool:
    """Whether any cell may hold whitespace. As signed bytes, all non-ASCII is below a space."""
    blocks = (np.frombuffer(part.buffers()[2] or b"", np.int8) for part in text.chunks)
    return any(block.min(initial=127) <= ord(" ") for block in blocks)


def flags(mask: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return mask.to_numpy(zero_copy_only=False)
