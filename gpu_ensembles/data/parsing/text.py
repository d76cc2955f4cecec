"""Text that looks the same counts as the same."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Not "NA" or "None", which are also Namibia and an answer.
MISSING_TEXT = ("", "?", "nan", "NaN", "#N/A")


def tidy(text: str) -> str:
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def tidied(cells: pa.Array) -> pa.Array:
    """`tidy` for each cell, sparing Python those that it would leave as they are."""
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
    """The different cells of a column as text, and each row's index among them."""
    # Of integers, only the different ones need be spelled out.
    column = column if pa.types.is_integer(column.type) else as_text(column)
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return as_text(encoded.dictionary), encoded.indices.to_numpy()


def may_hold(text: pa.ChunkedArray, characters: bytes) -> bool:
    """False only if no cell has any. Searching the bytes is many times faster than the cells."""
    blocks = (bytes(part.buffers()[2] or b"") for part in text.chunks)
    return any(character in block for block in blocks for character in characters)


def may_have_spaces(text: pa.ChunkedArray) -> bool:
    """False only if no cell has any. As signed bytes, all that is not ASCII lies below a space."""
    blocks = (np.frombuffer(part.buffers()[2] or b"", np.int8) for part in text.chunks)
    return any(block.min(initial=127) <= ord(" ") for block in blocks)


def flags(mask: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return mask.to_numpy(zero_copy_only=False)
