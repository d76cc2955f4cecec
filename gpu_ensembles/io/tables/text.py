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


def folded(name: str) -> str:
    return " ".join(tidy(name).casefold().split())


def is_text(column: pa.ChunkedArray) -> bool:
    return str(column.type) in ("string", "large_string", "string_view")


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    return (column if column.type == pa.string() else column.cast(pa.string())).fill_null("")


def distinct(text: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The different cells of a column without nulls, and each row's index among them."""
    encoded = text.dictionary_encode().combine_chunks()
    return encoded.dictionary, encoded.indices.to_numpy()


def flags(mask: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return mask.to_numpy(zero_copy_only=False)
