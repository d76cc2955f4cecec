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
from gpu_ensembles.audit.report import figures, text
from gpu_ensembles.audit.report.suspects import choose_suspects
from gpu_ensembles.data.atomic import atomic_write

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit

MAX_REMARKS, REMARK_LENGTH = 50, 1000
MAX_CHANGES = 5


def write_report(
    audit: "LabelAudit",
    path: str | os.PathLike[str],
    rows: Any,
    title: str | None,
    notes: Sequence[str],
) -> None:
    n_flagged, by_class = audit.n_flagged, audit.by_class()
    changes = pd.concat(audit._on_partitions(_count_changes)).groupby(level=[0, 1]).sum()
    style, script = _read("page.css"), _read("page.js")
    page = _template().render(
        title=title,
        version=__version__,
        # Only these two blocks may run, and nothing may be fetched, whatever the cells hold.
        policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; "
        "base-uri 'none'; form-action 'none'",
        style=Markup(style),
        script=Markup(script),
        n_rows=audit.n_rows,
        n_flagged=n_flagged,
        n_unchecked=by_class["rows"][~by_class["checked"]].sum(),
        n_classes=len(by_class),
        noise_rate=audit.noise_rate,
        interval=audit.noise_rate_interval,
        caveat=audit.caveat,
        assumption=audit.assumption,
        warnings=_remarks(audit.warnings),
        notes=_remarks([notes] if isinstance(notes, str) else notes),
        bars=figures.class_bars(by_class),
        changes=changes.nlargest(MAX_CHANGES),
        matrix=figures.heat_map(audit.noise_matrix, by_class),
        curve=figures.review_curve(audit, n_flagged),
        plan=audit.review_plan(),
        suspects=choose_suspects(audit, n_flagged, rows),
    )
    with atomic_write(path) as file:
        # A file name may hold bytes that are not text.
        file.write(page.encode(errors="replace"))


def _count_changes(table: pd.DataFrame) -> pd.Series:
    return table[table["flagged"]].value_counts(["given", "suggested"])


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _digest(block: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(block.encode()).digest()).decode()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"short": text.shortened, "percent": text.percent, "number": text.count}
    return environment.from_string(_read("page.html"))


def _remarks(lines: Sequence[str]) -> list[str]:
    shown = [text.shortened(line, REMARK_LENGTH) for line in lines[:MAX_REMARKS]]
    return shown + [f"And {len(lines) - len(shown):,} more."] * (len(lines) > len(shown))
