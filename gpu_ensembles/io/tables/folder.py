"""A folder of Parquet files, as Spark and Dask write them, as one table."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds

from gpu_ensembles.io.tables.options import TableError, listed, quoted


def open_folder(folder: str | os.PathLike[str]) -> ds.FileSystemDataset:
    """The table: its `files` are in the order of the rows, and its `schema` fits them all.

    Folders such as `label=a` give a column of text, which is then read like any other.
    """
    root = Path(folder).absolute()
    if (root / "_delta_log").exists():
        raise TableError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it to Parquet."
        )
    parts = {file: types for file in list_files(root) if (types := _column_types(file))}
    if not parts:
        raise TableError(f"{folder} holds no Parquet file with rows.")
    stored = {name for types in parts.values() for name in types}
    keys: dict[str, pa.DataType] = {}
    for file, types in parts.items():
        folders = Path(file).relative_to(root).parent.parts
        names = (unquote(name.partition("=")[0]) for name in folders if "=" in name)
        own = {name: pa.string() for name in names if name not in stored}
        types.update(own)
        keys.update(own)
    return ds.dataset(
        list(parts),
        _unified(parts),
        format="parquet",
        partitioning=ds.partitioning(pa.schema(keys), flavor="hive"),
        partition_base_dir=root.as_posix(),
    )


def list_files(folder: str | os.PathLike[str]) -> list[str]:
    """With part.2 before part.10. Arrow passes over names that start with `.` or `_`."""

    def natural(file: str) -> tuple[list[int | str], str]:
        pieces = re.split(r"(\d+)", file)
        return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], file

    # Given a schema, Arrow opens none of them.
    return sorted(ds.dataset(Path(folder).absolute(), pa.schema([])).files, key=natural)


def split_dataset(path: Path, n_rows: int) -> Iterator[tuple[ds.FileSystemDataset, int]]:
    """A Parquet file or folder as runs of whole row groups, each with its number of rows."""
    whole = open_folder(path) if path.is_dir() else ds.dataset(path.absolute(), format="parquet")
    run, length = list[ds.Fragment](), 0
    for file in whole.get_fragments():
        for group in file.row_groups:
            if length and length + group.num_rows > n_rows:
                yield (
                    ds.FileSystemDataset(run, whole.schema, whole.format, whole.filesystem),
                    length,
                )
                run, length = [], 0
            run.append(file.subset(row_group_ids=[group.id]))
            length += group.num_rows
    if length:
        yield ds.FileSystemDataset(run, whole.schema, whole.format, whole.filesystem), length


def read_batches(
    table: ds.FileSystemDataset, n_rows: int, columns: list[str] | None
) -> Iterator[pa.RecordBatch]:
    """File by file, so that an error can name its file."""
    for part in table.get_fragments():
        with _naming(part.path):
            yield from part.to_batches(table.schema, columns, batch_size=n_rows, batch_readahead=1)


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise TableError(
            f"{file} cannot be read as a Parquet part of the table; if it is none, move it or "
            f"start its name with _. {error}"
        ) from error


def _column_types(file: str) -> dict[str, pa.DataType]:
    """None at all for a file without rows, and the null type for a column without values.

    Writers give those whatever type they default to.
    """
    with _naming(file):
        (part,) = ds.dataset([file], format="parquet").get_fragments()
        schema, footer = part.physical_schema, part.metadata
    if not footer.num_rows:
        return {}
    if len(set(schema.names)) < len(schema):
        raise TableError(f"{file} has two columns of one name, and cannot be part of a table.")
    types = dict(zip(schema.names, schema.types, strict=True))
    groups = [footer.row_group(k) for k in range(footer.num_row_groups)]
    for j in range(footer.num_columns):
        counts = (getattr(group.column(j).statistics, "null_count", None) for group in groups)
        blank = all(count == group.num_rows for count, group in zip(counts, groups, strict=True))
        if blank and (name := footer.schema.column(j).path) in types:
            types[name] = pa.null()
    return types


def _unified(parts: dict[str, dict[str, pa.DataType]]) -> pa.Schema:
    (first, types), *others = parts.items()
    # pandas stores its index only with those parts whose rows it cannot simply count.
    spare = (
        {"__index_level_0__"} if any("__index_level_0__" not in t for t in parts.values()) else ()
    )
    kinds = {name: kind for name, kind in types.items() if name not in spare}
    for file, types in others:
        if lacking := [name for name in kinds if name not in types]:
            raise TableError(f"{file} lacks {listed(lacking)}, which {first} has.")
        if extra := [name for name in types if name not in kinds and name not in spare]:
            raise TableError(f"{file} has {listed(extra)}, which {first} lacks.")
        for name, kind in kinds.items():
            try:
                kinds[name] = _wider(kind, types[name])
            except pa.ArrowException:
                raise TableError(
                    f"Column {quoted(name)} holds {types[name]} in {file}, but {kind} in the "
                    "files before it. Save them with one type."
                ) from None
    return pa.schema(kinds)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    # Each file has categories of its own, which together may outgrow the type of their codes.
    if one == other and not (pa.types.is_dictionary(one) and not one.ordered):
        return one
    if pa.types.is_dictionary(one) and pa.types.is_dictionary(other):
        return pa.dictionary(pa.int32(), _wider(one.value_type, other.value_type))
    plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (one, other)]
    schemas = [pa.schema({"": pa.string() if str(k) == "string_view" else k}) for k in plain]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]
