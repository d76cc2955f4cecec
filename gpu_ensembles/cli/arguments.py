"""Options that several commands share."""

import codecs
import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import fields
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from gpu_ensembles.tables.parts import Backend

Value = TypeVar("Value")

TABLE_HELP = "a table: CSV, TSV, JSON or ARFF (also gzipped), xlsx, or a Parquet file or folder"
EXACT_LABELS_HELP = "labels that differ in case or spaces differ"
OUT_HELP = "to write; or .tsv, .gz, .parquet or .xlsx"


def _type(
    description: str, convert: Callable[[str], Value], is_valid: Callable[[Value], Any] = bool
) -> Callable[[str], Value]:
    """A `type` for argparse, whose error says what the option takes."""

    def parse(text: str) -> Value:
        with suppress(ValueError, LookupError):
            if is_valid(value := convert(text)):
                return value
        raise ArgumentTypeError(f"{text!r} is not {description}")

    return parse


def whole_number(low: int, high: int) -> Callable[[str], int]:
    return _type(f"a whole number from {low} to {high:,}", int, lambda n: low <= n <= high)


def _row_numbers(text: str) -> list[int]:
    if not re.fullmatch(r"\d+(-\d{1,7})?(,\d+(-\d{1,7})?)*", text):
        raise ArgumentTypeError(f"{text!r} is not a list of rows such as 2,90-92")
    spans = [part.split("-") for part in text.split(",")]
    return [row for span in spans for row in range(int(span[0]), int(span[-1]) + 1)]


noise_rate = _type(
    "a rate from 0 to below 1, such as 0.2 or 20%",
    lambda text: float(text[:-1]) / 100 if text.endswith("%") else float(text),
    lambda rate: 0 <= rate < 1,
)
_separator = _type(
    "tab, space or one ASCII character",
    lambda text: {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text),
    lambda separator: len(separator) == 1 and separator.isascii(),
)
_seconds = _type("a number of seconds above 0", float, lambda seconds: 0 < seconds < math.inf)
_device = _type("auto, cpu, cuda or cuda:N", str, re.compile(r"auto|cpu|cuda(:\d+)?").fullmatch)
_encoding = _type("a known encoding", lambda text: codecs.lookup(text).name)
_decimal = _type("point or comma", {"point": ".", "comma": ","}.__getitem__)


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


def add_fit_options(parser: ArgumentParser) -> None:
    add_reviewed(parser)
    parser.add_argument(
        "--noise-rate",
        type=noise_rate,
        dest="noise",
        metavar="RATE",
        help="the fraction of labels that are wrong, if known; 0 for recorded facts",
    )
    parser.add_argument(
        "--time-limit",
        type=_seconds,
        metavar="SECONDS",
        help="to aim for in fitting; the result then depends on the machine",
    )
    parser.add_argument(
        "--text-model",
        metavar="MODEL",
        help="a sentence encoder for the text columns, by its Hugging Face name or its folder",
    )
    add_scheduler(parser)
    add_column_options(parser)
    add_file_options(parser)


def add_reviewed(parser: ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--reviewed",
        action="extend",
        nargs="+",
        default=[],
        required=required,
        metavar="FILE",
        help="the review files of all rounds, with reviewed_label filled in",
    )


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="of a Dask cluster, whose workers share the work"
    )


def add_column_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("columns, by name or by number from 1").add_argument
    add("--target", required=True, metavar="COLUMN", help="the labels")
    add("--group", metavar="COLUMN", help="marks rows that belong together, as one patient's do")
    for option, text in [
        ("--drop", "leave these out of the features"),
        ("--keep", "use these although they look like IDs"),
        ("--text", "read these as free text although they look like IDs or categories"),
        ("--categorical", "read these, or the target, as categories although they hold numbers"),
    ]:
        add(option, action="extend", nargs="+", default=[], metavar="COLUMN", help=text)
    add("--exact-labels", action="store_true", help=EXACT_LABELS_HELP)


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
    add("--decimal", type=_decimal, metavar="{point,comma}", help="the decimal mark")
    add(
        "--dates", choices=["day-first", "month-first", "year-first"], help="how to read 01/02/2024"
    )
    add(
        "--missing",
        type=str.strip,
        action="append",
        default=[],
        metavar="TEXT",
        help="a cell that stands for no value; may be repeated",
    )


def options_from(args: Namespace, kind: Any) -> Any:
    """A dataclass such as `ReadOptions`, filled from the options that have its fields' names."""
    return kind(**{f.name: getattr(args, f.name) for f in fields(kind) if f.name in args})


def open_backend(scheduler: str | None, device: str) -> AbstractContextManager["Backend"]:
    """Where the work is done: on the cluster of `scheduler`, or else in this process."""
    from gpu_ensembles.tables.parts import Backend

    if scheduler is None:
        check_device(device)
        return nullcontext(Backend())
    if find_spec("distributed") is None:
        raise RuntimeError(
            '--scheduler needs this package\'s dask extra (in a checkout: pip install ".[dask]").'
        )
    from gpu_ensembles.dask.commands import connect

    return connect(scheduler, device)


def check_device(request: str) -> None:
    """Fail before any work if a GPU is named that cannot be used."""
    if request.startswith("cuda"):
        from gpu_ensembles.device.choice import DeviceError, why_no_gpu

        if obstacle := why_no_gpu(gpu_index(request)):
            raise DeviceError(f"--device {request} cannot be used: {obstacle}.")


def gpu_index(request: str) -> int:
    return int(request.partition(":")[2] or 0)
