"""Writing a table in chunks, whole or not at all, with a user's text kept as text."""

import gzip
import os
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.data.parsing.text import as_text, is_opaque, may_hold
from gpu_ensembles.tables.header import column_names
from gpu_ensembles.tables.options import TableError
from gpu_ensembles.tables.parquet import list_files
from gpu_ensembles.tables.review_file import holds_reviews

DECIMALS = 6  # of the probabilities that the commands write
SHEET_ROWS = 1_048_576
_QUOTED = '",;\t\r\n'
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
# A signed number, or signs alone, as in the labels "+" and "-".
_HARMLESS = r"^\s*([-+]\p{Sc}?[.,]?\d[\d., ]*([eE][-+]?\d+)?[%\p{Sc}]?|[-+]+|[=@])\s*$"


def check_outputs(paths: Iterable[str | None], inputs: Sequence[str | None]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or would lose something."""
    files = set()
    for path in (path for path in paths if path is not None):
        _check_output(path, list(filter(None, inputs)))
        # Some file systems ignore case.
        if (file := os.path.realpath(path).casefold()) in files:
            raise TableError(f"Cannot write {path}: it is another output. Choose another name.")
        files.add(file)


def _check_output(path: str, inputs: Sequence[str]) -> None:
    out = Path(path)
    if out.name.lower().endswith((".xls", ".xlsx.gz", ".parquet.gz")):
        raise TableError(f"Cannot write {path}: use .csv, .tsv, .csv.gz, .parquet or .xlsx.")
    if out.is_dir():
        raise TableError(f"Cannot write {path}: it is a folder.")
    for source in filter(os.path.isdir, inputs):
        _check_outside(out, source)
    if out.exists():
        if any(os.path.exists(source) and out.samefile(source) for source in inputs):
            raise TableError(f"Cannot write {path}: it is an input. Choose another name.")
        if not out.is_file():
            return
        if holds_reviews(path):
            raise TableError(
                f"Cannot write {path}: it holds reviews, or may hold other changes to what audit "
                "wrote. Choose another name, or delete it."
            )
    folder = out.resolve().parent
    if not folder.is_dir():
        raise TableError(f"Cannot write {path}: its folder does not exist.")
    if not os.access(folder, os.W_OK):
        raise TableError(f"Cannot write {path}: its folder is read-only.")


def _check_outside(out: Path, folder: str) -> None:
    above = (*out.resolve().parents, *Path(os.path.abspath(out)).parents)
    inside = any(parent.exists() and parent.samefile(folder) for parent in above)
    # A part may be a link to a file elsewhere.
    if inside or (out.exists() and any(map(out.samefile, list_files(folder)))):
        raise TableError(
            f"Cannot write {out}: it would be part of the input {folder}. Choose a place outside."
        )


def side_by_side(columns: Sequence[tuple[str, Any]]) -> pa.Table:
    """A table of (name, values), in which a repeated name gets a number."""
    names = column_names([name for name, _ in columns], notes=[])
    return pa.table([values for _, values in columns], names)


def write_table(path: str | os.PathLike[str], chunks: Iterable[pa.Table]) -> None:
    """Write one or more chunks as .xlsx, .parquet, .tsv or else CSV; text may add .gz."""
    name = Path(path).name.lower()
    rest = iter(chunks)
    first = next(rest)
    chunks = chain([first], rest)
    with atomic_write(path) as file:
        if name.endswith(".xlsx"):
            _write_workbook(file, first.column_names, chunks)
        elif name.endswith((".parquet", ".pq")):
            with pa.parquet.ParquetWriter(file, first.schema) as writer:
                for chunk in chunks:
                    writer.write_table(chunk)
        else:
            separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            header = pa.table([[name] for name in first.column_names], first.column_names)
            blocks = (_lines(chunk, separator) for chunk in chain([header], chunks))
            if name.endswith(".gz"):
                blocks = (gzip.compress(block, compresslevel=4, mtime=0) for block in blocks)
            file.writelines(blocks)


def _lines(chunk: pa.Table, separator: str) -> bytes:
    # Arrow's own writer puts all text in quotes, IDs and labels included.
    fields = pc.binary_join_element_wise(*map(_field, chunk.columns), separator)
    # Joined in Arrow, the lines never become Python strings.
    parts = (pa.ListArray.from_arrays([0, len(part)], part) for part in fields.chunks if len(part))
    return b"".join(bytes(pc.binary_join(part, "\n")[0].as_buffer()) + b"\n" for part in parts)


def _field(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return as_text(column)
    text = printable(column)
    if may_hold(text, b"-+=@\t\r"):
        live = _formulas(text)
        if len(live):
            text = pc.if_else(
                pc.is_in(text, live), pc.binary_join_element_wise("'", text, ""), text
            )
    if not may_hold(text, _QUOTED.encode()):
        return text
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f"[{_QUOTED}]"), in_quotes, text)


def _formulas(text: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The distinct cells that a spreadsheet would run."""
    suspects = pc.unique(text.filter(pc.match_substring_regex(text, _FORMULA)))
    return suspects.filter(pc.invert(pc.match_substring_regex(suspects, _HARMLESS)))


def is_formula(cell: str) -> bool:
    return len(_formulas(pa.array([cell]))) > 0


def printable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_opaque(column):
        texts = ["" if value is None else str(value) for value in column.to_pylist()]
        return pa.chunked_array([texts], pa.string())
    return as_text(column)


def _write_workbook(file: BinaryIO, names: list[str], chunks: Iterable[pa.Table]) -> None:
    from xlsxwriter import Workbook  # type: ignore[import-untyped]

    with Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        parts = (zip(*map(_sheet_values, chunk.columns), strict=True) for chunk in chunks)
        for i, row in enumerate(chain([names], chain.from_iterable(parts))):
            for j, value in enumerate(row):
                # Unlike `write`, `write_string` makes no formula or link.
                write = sheet.write_string if isinstance(value, str) else sheet.write_number
                if value not in (None, "") and write(i, j, value):
                    raise TableError(
                        f"Row {i + 1:,} does not fit a workbook, which holds {SHEET_ROWS:,} rows "
                        "and 32,767 characters a cell. Write .csv or .parquet."
                    )


def _sheet_values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        # A spreadsheet keeps 15 digits, and would round a longer ID.
        values = (value if value == value else None for value in column.to_pylist())
        return [str(value) if value and abs(value) >= 10**15 else value for value in values]
    return printable(column).to_pylist()
