"""Writes docs/api.md from the docstrings. What a family of classes shares is described once."""

import inspect
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import gpu_ensembles
from gpu_ensembles import LabelAudit, analysis, audit_labels, datasets, load, save

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
# A description that this many classes have word for word is given once.
SHARED_BY = 3
TOP = """# API reference

`make docs` writes this page from the docstrings, so edit those.

[Audit](#audit) · [Estimators](#estimators) · [Saving](#saving) · [`datasets`](#datasets) ·
[`analysis`](#analysis) · [Plots](#plots) · [Errors and warnings](#errors-and-warnings)"""


class Entry(NamedTuple):
    section: str
    names: tuple[str, ...]
    kind: str
    text: str


def parse(thing):
    """A numpydoc docstring's opening, and the entries of its sections."""
    opening, *rest = re.split(r"^(\w+)\n-+\n", inspect.getdoc(thing) or "", flags=re.M)
    entries = []
    for section, body in zip(rest[::2], rest[1::2], strict=True):
        for head, text in re.findall(r"^(\S.*)((?:\n +.*)*)", body, re.M):
            names, _, kind = head.partition(" : ")
            # The signature shows the defaults.
            kind = re.sub(r", (default=.*|optional)$", "", kind)
            entries.append(Entry(section, tuple(names.split(", ")), kind, one_line(text)))
    return opening.strip(), entries


def one_line(text):
    return " ".join(text.split())


def exports(module):
    return [getattr(module, name) for name in module.__all__]


def methods_of(cls):
    """Its public methods that have a docstring, less scikit-learn's."""
    return [
        method
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_")
        if (getattr(method, "__module__", None) or "").startswith("gpu_ensembles")
        if inspect.getdoc(method)
    ]


def call(thing):
    signature = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"`{thing.__name__}{inspect.Signature([p for p in bare if p.name != 'self'])}`"


def quoted(names):
    return ", ".join(f"`{name}`" for name in names)


def tables(entries):
    for section in dict.fromkeys(entry.section for entry in entries):
        rows = [
            [cell.replace("|", r"\|") for cell in (quoted(entry.names), entry.kind, entry.text)]
            for entry in entries
            if entry.section == section
        ]
        head = [[section.lower(), "type", ""], ["---"] * 3]
        yield "\n".join(f"| {' | '.join(row)} |" for row in head + rows)


def item(function):
    """A function or method as one item of a list."""
    opening, entries = parse(function)
    details = (re.sub(r"^", "  ", table, flags=re.M) for table in tables(entries))
    return "\n\n".join([f"- {call(function)}: {one_line(opening)}", *details]) + "\n" * bool(
        entries
    )


def describe(thing, shared=frozenset()):
    opening, entries = parse(thing)
    is_class = inspect.isclass(thing)
    is_record = is_class and {entry.section for entry in entries} == {"Attributes"}
    yield f"### {thing.__name__}"
    if not is_record:
        yield call(thing)
    yield opening
    yield from tables([entry for entry in entries if entry not in shared])
    if usual := [e for e in entries if e in shared and e.section == "Attributes"]:
        yield f"Shared attributes: {quoted(name for entry in usual for name in entry.names)}."
    methods = map(item, methods_of(thing) if is_class else [])
    yield "\n".join(method for method in methods if method not in shared)


def family(classes, title):
    entries = Counter(entry for cls in classes for entry in parse(cls)[1])
    methods = Counter(item(method) for cls in classes for method in methods_of(cls))
    names = Counter(name for entry in entries.elements() for name in entry.names)
    usual, taken = [], set()
    for entry, count in entries.most_common():
        if count >= SHARED_BY and taken.isdisjoint(entry.names):
            usual.append(entry)
            taken.update(entry.names)
    # An attribute that all of them have means one thing, however it is worded.
    alike = [
        entry
        for entry in entries
        if entry.section == "Attributes"
        and all(name in taken and names[name] == len(classes) for name in entry.names)
    ]
    common = [method for method, count in methods.items() if count >= SHARED_BY]
    yield f"### {title}"
    yield from tables(sorted(usual, key=lambda e: (e.section != "Parameters", e.names)))
    yield "\n".join(common)
    for cls in classes:
        yield from describe(cls, {*usual, *alike, *common})


def blocks():
    estimators = [each for each in exports(gpu_ensembles) if hasattr(each, "fit")]
    displays = [each for each in exports(analysis) if hasattr(each, "plot")]
    yield TOP
    yield "## Audit"
    yield from describe(audit_labels)
    yield from describe(LabelAudit)
    yield "## Estimators"
    yield " ·\n".join(f"[{cls.__name__}](#{cls.__name__.lower()})" for cls in estimators)
    yield (
        "All have scikit-learn's interface. A parameter or method that an estimator's own part\n"
        "does not describe has the shared meaning."
    )
    yield from family(estimators, "Shared by the estimators")
    yield "## Saving"
    yield "\n".join(map(item, [save, load, gpu_ensembles.to_onnx, gpu_ensembles.to_treelite]))
    yield "## datasets"
    yield "\n".join(map(item, exports(datasets)))
    yield "## analysis"
    yield "\n".join(map(item, filter(inspect.isfunction, exports(analysis))))
    for cls in filter(inspect.isclass, exports(analysis)):
        if cls not in displays:
            yield from describe(cls)
    yield "## Plots"
    yield "These are in `analysis` too."
    yield from family(displays, "Shared by the plots")
    yield "## Errors and warnings"
    yield "\n".join(
        f"- `{cls.__name__}`, a `{cls.__base__.__name__}`: {one_line(cls.__doc__)}"
        for cls in exports(gpu_ensembles)
        if inspect.isclass(cls) and issubclass(cls, Exception)
    )


def render():
    return "\n\n".join(block.strip() for block in blocks() if block) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
