"""Options that several commands share."""

import codecs
import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gpu_ensembles.tables.options import ColumnChoices, ReadOptions

TABLE_HELP = "a table: CSV, TSV, JSON or ARFF (also gzipped), xlsx, or a Parquet file or folder"
OUT_HELP = "to write; or .tsv, .gz, .parquet or .xlsx"
CONNECTION_SECONDS = 10
_DECIMAL_MARKS = {"point": ".", "comma": ","}


def whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high:,}")
        return int(text)

    return parse


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def _rate(text: str) -> float:
    with suppress(ValueError):
        rate = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= rate < 1:
            return rate
    raise ArgumentTypeError(f"{text!r} is not a rate such as 0.2 or 20%")


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text):
        raise ArgumentTypeError(f"{text!r} is not auto, cpu, cuda or cuda:N")
    return text


def _separator(text: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(separator) != 1 or not separator.isascii():
        raise ArgumentTypeError(f"{text!r} is not tab, space or one ASCII character")
    return separator


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is not a known encoding") from None


def _row_numbers(text: str) -> list[int]:
    if not re.fullmatch(r"\d+(-\d{1,7})?(,\d+(-\d{1,7})?)*", text):
        raise ArgumentTypeError(f"{text!r} is not a list of rows such as 2,90-92")
    spans = [part.split("-") for part in text.split(",")]
    return [row for span in spans for row in range(int(span[0]), int(span[-1]) + 1)]


def add_common_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("every command").add_argument
    add("--device", type=_device, default="auto", help="auto (the default), cpu, cuda or cuda:N")
    add(
        "--seed",
        type=whole_number(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="one seed gives one result (default: 0)",
    )
    add("--json", action="store_true", help="print the summary as JSON")
    add("--debug", action="store_true", help="show a traceback with an error")


def add_time_limit(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=_seconds,
        metavar="SECONDS",
        help="to aim for in fitting; the result then depends on the machine",
    )


def add_noise_rate(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--noise-rate",
        type=_rate,
        dest="noise",
        metavar="RATE",
        help="the fraction of labels that are wrong, if known; 0 for recorded facts",
    )


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers share the work"
    )


@contextmanager
def connection(args: Namespace) -> Iterator[Any]:
    """A client of --scheduler, or None. It fails before any work if the device cannot be used."""
    if args.scheduler is None:
        check_device(args.device)
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise RuntimeError(
            '--scheduler needs this package\'s dask extra (in a checkout: pip install ".[dask]").'
        ) from None
    with Client(args.scheduler, timeout=CONNECTION_SECONDS) as client:
        yield client


def add_column_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("columns, by name or by number from 1").add_argument
    add("--target", required=True, metavar="COLUMN", help="the labels")
    add("--group", metavar="COLUMN", help="marks rows that belong together, as one patient's do")
    for option, text in [
        ("--drop", "leave these out of the features"),
        ("--keep", "use these although they look like IDs or free text"),
        ("--categorical", "read these, or the target, as categories although they hold numbers"),
    ]:
        add(option, action="extend", nargs="+", default=[], metavar="COLUMN", help=text)
    add("--exact-labels", action="store_true", help="labels that differ in case or spaces differ")


def column_choices(args: Namespace) -> ColumnChoices:
    return ColumnChoices(
        args.target, args.group, args.drop, args.keep, args.categorical, args.exact_labels
    )


def add_file_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the table (seldom needed)").add_argument
    add("--separator", type=_separator, metavar="CHAR", help="between cells; also tab or space")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1251 or shift_jis")
    add("--sheet", metavar="NAME", help="of a workbook (default: found by its columns)")
    add("--header", type=whole_number(1, 10**6), metavar="ROW", help="the row of column names")
    add("--no-header", action="store_const", const=0, dest="header", help="there is no such row")
    add(
        "--skip-rows",
        type=_row_numbers,
        action="extend",
        default=[],
        metavar="ROWS",
        help="rows to ignore, such as 2,90-92",
    )
    add("--decimal", choices=_DECIMAL_MARKS, help="the decimal mark")
    add(
        "--dates", choices=["day-first", "month-first", "year-first"], help="how to read 01/02/2024"
    )
    add(
        "--missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="a cell that stands for no value; may be repeated",
    )


def read_options(args: Namespace) -> ReadOptions:
    return ReadOptions(
        separator=args.separator,
        encoding=args.encoding,
        sheet=args.sheet,
        header=args.header,
        skip_rows=frozenset(args.skip_rows),
        decimal=_DECIMAL_MARKS.get(args.decimal),
        dates=args.dates,
        missing=[text.strip() for text in args.missing],
    )


def check_device(request: str) -> None:
    """Fail before any work if a GPU is named that cannot be used."""
    if request.startswith("cuda"):
        from gpu_ensembles.device.choice import DeviceError, why_no_gpu

        if obstacle := why_no_gpu(gpu_index(request)):
            raise DeviceError(f"--device {request} cannot be used: {obstacle}.")


def gpu_index(request: str) -> int:
    return int(request.partition(":")[2] or 0)
