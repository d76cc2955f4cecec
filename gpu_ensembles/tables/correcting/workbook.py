"""Changing labels in an xlsx workbook.

The cells are replaced in the sheet's XML. A library that loads and saves the workbook would drop
what it does not know, such as charts and the stored values of formulas.
"""

import posixpath
import re
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape
from zipfile import ZipFile, is_zipfile

from xlsxwriter.utility import xl_col_to_name  # type: ignore[import-untyped]

from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.tables.correcting.corrections import Corrections, refusal
from gpu_ensembles.tables.labels import is_integer_label
from gpu_ensembles.tables.workbook import Sheet

_WORKBOOK, _RELATIONS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_ELEMENT = r"<(?P<prefix>(?:\w+:)?){0}(?P<attributes>\s[^>]*?)?(?:/>|>(?P<content>.*?)</\1{0}>)"
_ROW, _CELL = (re.compile(_ELEMENT.format(tag), re.DOTALL) for tag in ("row", "c"))
_FORMULA = re.compile(r"<(\w+:)?f[\s/>]")


def write_workbook(
    path: Path, sheet: Sheet, position: int, corrections: Corrections, out: str
) -> None:
    not_xlsx = refusal(path, "of the workbook formats, only xlsx can be. Save it as that.")
    if not is_zipfile(path):
        raise not_xlsx
    column = xl_col_to_name(position)
    for (top, left), (bottom, right) in sheet.merged_ranges:
        rows = [row for row in corrections.labels if top < row <= bottom + 1]
        if rows and left <= position <= right:
            raise refusal(path, f"cell {column}{rows[0]} is merged with others. Unmerge them.")
    with ZipFile(path) as book:
        if _WORKBOOK not in book.namelist():
            raise not_xlsx
        member = _member_of(book, sheet.name)
        xml = _edited(path, book.read(member).decode(), column, corrections)
        with atomic_write(out) as stream, ZipFile(stream, "w") as copy:
            for info in book.infolist():
                copy.writestr(info, xml if info.filename == member else book.read(info))


def _member_of(book: ZipFile, name: str) -> str:
    """Where in the archive the sheet of this name is."""
    workbook, relations = (ElementTree.fromstring(book.read(n)) for n in (_WORKBOOK, _RELATIONS))
    sheet = next(each for each in workbook.iterfind(".//{*}sheet") if each.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in relations if each.get("Id") == link)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _attribute(element: re.Match[str], name: str) -> str:
    found = re.search(rf"""\s{name}\s*=\s*["']([^"']*)""", element["attributes"] or "")
    return found[1] if found else ""


def _edited(path: Path, xml: str, column: str, corrections: Corrections) -> str:
    wanted = set(map(str, corrections.rows))
    rows = {int(n): row for row in _ROW.finditer(xml) if (n := _attribute(row, "r")) in wanted}
    if len(rows) < len(wanted):
        raise refusal(path, "its rows have no addresses. Save it again with a spreadsheet.")
    cells = {number: _find_cell(path, row, column) for number, row in rows.items()}
    pieces, done = [], 0
    for number, label in sorted(corrections.labels.items()):
        (start, end, old), prefix = cells[number], rows[number]["prefix"]
        if old and _FORMULA.search(old["content"] or ""):
            raise refusal(path, f"cell {column}{number} holds a formula. Paste its value there.")
        example, is_same = corrections.example(number)
        kind, content = _value(label, cells[example][2], is_same, prefix)
        styled = old or cells[example][2]
        attributes = {"r": f"{column}{number}", "s": styled and _attribute(styled, "s"), "t": kind}
        opening = "".join(f' {name}="{value}"' for name, value in attributes.items() if value)
        pieces += [xml[done:start], f"<{prefix}c{opening}>{content}</{prefix}c>"]
        done = end
    return "".join([*pieces, xml[done:]])


def _find_cell(
    path: Path, row: re.Match[str], column: str
) -> tuple[int, int, re.Match[str] | None]:
    """The span of the row's cell and the cell. An empty one may be absent, and has its place."""
    for cell in _CELL.finditer(row.string, *row.span("content")):
        if not (letters := _attribute(cell, "r").rstrip("0123456789")):
            raise refusal(path, "its cells have no addresses. Save it again with a spreadsheet.")
        if letters == column:
            return *cell.span(), cell
        if (len(letters), letters) > (len(column), column):
            return cell.start(), cell.start(), None
    return row.end("content"), row.end("content"), None


def _value(
    label: str | None, model: re.Match[str] | None, is_same: bool, prefix: str
) -> tuple[str, str]:
    """A cell's type and content, like those of the `model` cell."""
    if label is None:
        return "", ""
    kind, content = (_attribute(model, "t"), model["content"] or "") if model else ("s", "")
    if is_same and content and not _FORMULA.search(content):
        return kind, content
    if kind in ("", "n") and is_integer_label(label):
        return "", f"<{prefix}v>{label}</{prefix}v>"
    text = f'<{prefix}t xml:space="preserve">{escape(label)}</{prefix}t>'
    return "inlineStr", f"<{prefix}is>{text}</{prefix}is>"
