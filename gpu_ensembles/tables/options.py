"""What a user can say about a file, and the error that asks them to."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from zipfile import BadZipFile

from gpu_ensembles.data.limits import max_unpacked_bytes


class TableError(ValueError):
    """A file cannot be read or written. The message names the cause and, if there is one, a fix."""


@contextmanager
def explaining_errors(path: object) -> Iterator[None]:
    """Turn the libraries' errors into a `TableError` that names the file."""
    # This module is imported for --help, which loads nothing heavy.
    from pyarrow import ArrowException
    from python_calamine import CalamineError

    try:
        yield
    except UnicodeError as error:
        raise TableError(
            f"{path} is not {getattr(error, 'encoding', 'such')} text throughout. "
            "Name its encoding with --encoding."
        ) from error
    except (ArrowException, BadZipFile, CalamineError, OSError, EOFError, zlib.error) as error:
        raise TableError(f"{path} is damaged, or is not a table: {error}") from error


def check_unpacked_size(path: object, n_bytes: int) -> None:
    if n_bytes > (limit := max_unpacked_bytes()):
        raise TableError(
            f"{path} unpacks to more than {limit / 1e6:,.0f} MB, and the limit is a quarter of "
            "this machine's memory. Use fewer rows, or Parquet with --scheduler."
        )


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is None is inferred. Rows count from 1, as in a spreadsheet."""

    separator: str | None = None
    encoding: str | None = None
    code_page: str | None = None  # the only encoding besides Unicode that may be inferred
    sheet: str | None = None
    header: int | None = None  # the row of names; 0 if there is none
    skip_rows: Collection[int] = ()
    decimal: str | None = None  # "." or ","
    dates: str | None = None  # "day-first", "month-first" or "year-first"
    missing: Sequence[str] = ()


@dataclass(frozen=True)
class ColumnChoices:
    """The roles that the user gave to columns, each by name or by number from 1."""

    target: str
    group: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    exact_labels: bool = False


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[str], limit: int = 8) -> str:
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(map(quoted, texts[:limit])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
