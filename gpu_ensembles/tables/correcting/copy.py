"""Choosing the writer for a file's format."""

from pathlib import Path

from gpu_ensembles.tables.correcting.corrections import Corrections
from gpu_ensembles.tables.correcting.delimited import delimited_edits
from gpu_ensembles.tables.correcting.json_records import json_edits
from gpu_ensembles.tables.correcting.parquet import write_parquet
from gpu_ensembles.tables.correcting.text import write_edited
from gpu_ensembles.tables.correcting.workbook import write_workbook
from gpu_ensembles.tables.options import TableError
from gpu_ensembles.tables.parquet import ParquetTable
from gpu_ensembles.tables.table_file import TableFile
from gpu_ensembles.tables.workbook import Sheet

# Endings that promise a format. The others, such as .txt, may be anything.
_FORMATS = {".csv", ".tsv", ".gz", ".json", ".jsonl", ".parquet", ".xlsx", ".xlsm"}


def check_same_format(path: str, out: str) -> None:
    """The other commands choose a format by the output's name, so a user may expect that here."""
    old, new = (Path(each).suffix.lower() for each in (path, out))
    if old != new and {old, new} <= _FORMATS:
        raise TableError(f"Cannot write {out}: the copy keeps its format, so end it in {old}.")


def write_corrected(file: TableFile, target: str, corrections: Corrections, out: str) -> None:
    source, position = file.source, file.names.index(target)
    if isinstance(source, ParquetTable):
        write_parquet(file.path, source, file.stored_name(target), corrections, out)
    elif isinstance(source, Sheet):
        write_workbook(file.path, source, position, corrections, out)
    elif file.separator is None:
        write_edited(source, json_edits(source, file.stored_name(target), corrections), out)
    else:
        write_edited(source, delimited_edits(source, position, corrections), out)
