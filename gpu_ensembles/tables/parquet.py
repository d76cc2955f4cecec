"""A Parquet file, or a folder of them as Spark and Dask write it, as one table."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from gpu_ensembles.tables.options import TableError, explaining_errors, listed, quoted

# Arrow cannot pick rows from a column of views.
_VIEWS = {"string_view": pa.string(), "binary_view": pa.binary()}
# pandas stores its index only with those files whose rows it cannot simply count.
_PANDAS_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class ParquetTable:
    schema: pa.Schema  # types that hold the columns of every file
    keys: dict[str, dict[str, str | None]]  # by file, the cells that folders such as label=a give
    row_groups: list[tuple[str, int, int]]  # the file, the index in it, and the number of rows

    def __len__(self) -> int:
        return sum(n_rows for _, _, n_rows in self.row_groups)

    def split(self, n_rows: int) -> list[Self]:
        """Parts of consecutive whole row groups, each with about `n_rows` rows."""
        runs, length = [list[tuple[str, int, int]]()], 0
        for file, index, size in self.row_groups:
            if length and length + size > n_rows:
                runs.append([])
                length = 0
            runs[-1].append((file, index, size))
            length += size
        return [replace(self, row_groups=run) for run in runs]

    def batches(self, columns: list[str], n_rows: int) -> Iterator[pa.Table]:
        # Arrow's dataset scanner is not used, because it reads ahead to the end of a file.
        schema = pa.schema(map(self.schema.field, columns))
        for file, groups in groupby(self.row_groups, itemgetter(0)):
            indices = [index for _, index, _ in groups]
            with explaining_errors(file), open_file(file) as parquet:
                for batch in parquet.iter_batches(n_rows, indices, columns):
                    cells = dict(zip(batch.schema.names, batch.columns, strict=True))
                    cells |= {n: pa.repeat(key, len(batch)) for n, key in self.keys[file].items()}
                    yield pa.table(cells, schema)


def open_parquet(path: Path) -> ParquetTable:
    if (path / "_delta_log").exists():
        raise TableError(
            f"{path} is a Delta table, whose files may hold deleted rows. Export it to Parquet."
        )
    types, keys, row_groups = {}, {}, []
    for file in list_files(path):
        with explaining_errors(file), open_file(file) as parquet:
            schema, footer = parquet.schema_arrow, parquet.metadata
        if len(set(schema.names)) < len(schema):
            raise TableError(f"{file} has two columns of one name. Rename one of them.")
        # Writers give a file without rows, or a column without values, any type that they like.
        if not footer.num_rows:
            continue
        groups = [footer.row_group(k) for k in range(footer.num_row_groups)]
        row_groups += [
            (file, k, group.num_rows) for k, group in enumerate(groups) if group.num_rows
        ]
        types[file] = {field.name: _VIEWS.get(str(field.type), field.type) for field in schema}
        for j in range(footer.num_columns if path.is_dir() else 0):
            blank = (
                getattr(g.column(j).statistics, "null_count", -1) == g.num_rows for g in groups
            )
            if all(blank) and (name := footer.schema.column(j).path) in types[file]:
                types[file][name] = pa.null()
        below = file.removeprefix(path.absolute().as_posix())
        keys[file] = {
            unquote(name): None if key == "__HIVE_DEFAULT_PARTITION__" else unquote(key)
            for name, key in re.findall(r"([^/=]+)=([^/]*)/", below)
            if unquote(name) not in types[file]
        }
        types[file] |= dict.fromkeys(keys[file], pa.string())
    if not types:
        raise TableError(f"{path} has no rows of data in Parquet.")
    return ParquetTable(_common_schema(types), keys, row_groups)


def open_file(file: str) -> pq.ParquetFile:
    # Buffering ahead would keep all the file's bytes until it is closed. In nanoseconds, Spark's
    # INT96 timestamps would wrap round outside the years 1677 to 2262.
    return pq.ParquetFile(file, pre_buffer=False, coerce_int96_timestamp_unit="us")


def list_files(path: str | os.PathLike[str]) -> list[str]:
    """The files, with part.2 before part.10. Arrow skips names that start with `.` or `_`."""

    def natural(file: str) -> tuple[list[int | str], str]:
        pieces = re.split(r"(\d+)", file)
        return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], file

    # Given a schema, Arrow opens none of them.
    return sorted(ds.dataset(Path(path).absolute(), pa.schema([])).files, key=natural)


def _common_schema(files: dict[str, dict[str, pa.DataType]]) -> pa.Schema:
    """The types that hold the columns of all the files."""
    if not all(_PANDAS_INDEX in types for types in files.values()):
        for types in files.values():
            types.pop(_PANDAS_INDEX, None)
    (first, common), *others = files.items()
    for file, types in others:
        if odd := sorted(types.keys() ^ common.keys()):
            raise TableError(f"Only one of {first} and {file} has {listed(odd)}.")
        for name, kind in common.items():
            try:
                common[name] = _wider(kind, types[name])
            except pa.ArrowException:
                raise TableError(
                    f"Column {quoted(name)} holds {types[name]} in {file}, but {kind} in the "
                    "files before it. Save them with one type."
                ) from None
    return pa.schema(common)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    # Each file has categories of its own, which together may outgrow the type of their codes.
    if one == other and not (pa.types.is_dictionary(one) and not one.ordered):
        return one
    if pa.types.is_dictionary(one) and pa.types.is_dictionary(other):
        return pa.dictionary(pa.int32(), _wider(one.value_type, other.value_type))
    plain = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (one, other))
    schemas = [pa.schema({"": kind}) for kind in plain]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]
