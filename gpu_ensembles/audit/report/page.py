"""Filling the template, and writing the page."""

import base64
import hashlib
import os
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from markupsafe import Markup

from gpu_ensembles import __version__
from gpu_ensembles.audit import text
from gpu_ensembles.audit.report import figures
from gpu_ensembles.audit.report.listing import LISTED_COLUMNS, as_json, list_rows
from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.noise.noise_model import FLAG_ABOVE
from gpu_ensembles.tables.options import counted

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit

MAX_REMARKS, REMARK_LENGTH, COMMAND_LENGTH = 50, 1000, 10_000
MAX_CHANGES = 5
# In this order they make one script.
SCRIPTS = (
    "elements.js",
    "csv.js",
    "decisions.js",
    "tables.js",
    "evidence.js",
    "row_view.js",
    "page.js",
)
DOWNLOAD_NAME = "reviewed.csv"
NEXT_COMMAND = f'audit = audit.update("{DOWNLOAD_NAME}")'


def write_report(
    audit: "LabelAudit",
    path: str | os.PathLike[str],
    rows: Any,
    title: str | None,
    notes: Sequence[str],
    row_checks: Any,
    next_rows: int,
    next_command: str | None,
) -> None:
    by_class, n_rows = audit.by_class(), audit.n_rows
    changes = pd.concat(audit._on_partitions(_count_changes)).groupby(level=[0, 1]).sum()
    n_open = sum(audit._on_partitions(_count_open_flags))
    listing = list_rows(audit, n_open, rows, row_checks, next_rows)
    sizes = {*(10**power for power in range(1, 10) if 10**power < n_rows), n_open or n_rows, n_rows}
    style, script = _read("page.css"), "\n".join(map(_read, SCRIPTS))
    page = _template().render(
        audit=audit,
        title=title,
        version=__version__,
        # Only these two blocks may run, and nothing may be fetched, whatever the cells hold.
        policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "base-uri 'none'; form-action 'none'",
        style=Markup(style),
        script=Markup(script),
        data=as_json(listing.data | {"file": DOWNLOAD_NAME}),
        listing=listing,
        listed_columns=LISTED_COLUMNS,
        n_rows=n_rows,
        n_open=n_open,
        n_unchecked=by_class["rows"][~by_class["checked"]].sum(),
        n_classes=len(by_class),
        flag_above=FLAG_ABOVE,
        first_rate=audit._evidence.first_rate() if audit.n_reviewed else None,
        next_command=text.shortened(next_command or NEXT_COMMAND, COMMAND_LENGTH),
        warnings=_remarks(audit.warnings),
        notes=_remarks([notes] if isinstance(notes, str) else notes),
        bars=figures.class_bars(by_class),
        changes=changes.nlargest(MAX_CHANGES),
        matrix=figures.heat_map(audit._counts, audit.noise_matrix.index, by_class),
        curve=figures.review_curve(audit, n_open),
        plan=audit.review_plan(sorted(sizes)),
    )
    with atomic_write(path) as file:
        # A file name may hold bytes that are not text.
        file.write(page.encode(errors="replace"))


def _count_changes(table: pd.DataFrame) -> pd.Series:
    return table[table["flagged"]].reset_index(drop=True).value_counts(["given", "suggested"])


def _count_open_flags(table: pd.DataFrame) -> int:
    flagged = table["flagged"]
    return int((flagged & ~table["reviewed"] if "reviewed" in table else flagged).sum())


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _digest(block: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(block.encode()).digest()).decode()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "short": text.shortened,
        "cell": text.cell_text,
        "percent": text.percent,
        "number": text.count,
        "counted": lambda number, noun: counted(round(number), noun),
    }
    return environment.from_string(_read("page.html"))


def _remarks(lines: Sequence[str]) -> list[str]:
    shown = [text.shortened(line, REMARK_LENGTH) for line in lines[:MAX_REMARKS]]
    return shown + [f"And {len(lines) - len(shown):,} more."] * (len(lines) > len(shown))
