"""Train a model on a table, score it on rows it never saw, and save it."""

import time
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.methods import METHODS, make_estimator
from gpu_ensembles.cli.outcome import Outcome, show_notes, show_stage
from gpu_ensembles.data.limits import MAX_MEMBERS
from gpu_ensembles.io.tables.options import counted


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=arguments.TABLE_HELP)
    add("--out", required=True, metavar="MODEL", help="the model file to write")
    add("--method", choices=METHODS, default=next(iter(METHODS)), help="default: %(default)s")
    add(
        "--members",
        type=arguments.whole_number(1, MAX_MEMBERS),
        metavar="N",
        help="the size of the ensemble (default: the method's own)",
    )
    arguments.add_column_options(parser)
    arguments.add_file_options(parser)


def run(args: Namespace) -> Outcome:
    import pandas as pd

    from gpu_ensembles.cli.scoring import fit_and_score
    from gpu_ensembles.io.model_file import save
    from gpu_ensembles.io.tables.training import read_training_table
    from gpu_ensembles.io.tables.writer import check_output

    check_output(args.out, [args.file])
    arguments.check_device(args.device)
    show_stage(f"Reading {args.file}")
    table = read_training_table(
        args.file, arguments.column_choices(args), arguments.read_options(args)
    )
    show_notes(table.notes)
    X, y, groups, schema = table.X, table.y, table.groups, table.schema
    summary: dict[str, Any] = {
        "model": args.out,
        "method": args.method,
        "target": table.target,
        "rows": len(y),
        "unlabelled_rows": len(table.rows) - len(y),
        "classes": {str(label): n for label, n in pd.Series(y).value_counts().items()},
        "left_out": table.left_out,
        "notes": table.notes,
    }
    del table  # its text can be larger than all that the fit needs

    show_stage(f"Fitting on {counted(len(y), 'row')}")
    model = make_estimator(
        args.method, n_estimators=args.members, device=args.device, random_state=args.seed
    )
    began = time.perf_counter()
    score = fit_and_score(model, X, y, groups, args.seed)
    summary |= {
        "features": {column.name: column.kind for column in model.encoder_.columns},
        "device": model.device_,
        "seed": args.seed,
        "seconds": round(time.perf_counter() - began, 3),
        "chosen": {
            name: getattr(model, f"{name}_")
            for name, value in model.get_params(deep=False).items()
            if value == "auto" and name not in ("device", "engine") and hasattr(model, f"{name}_")
        },
        "score": score and asdict(score) | {"grouped": groups is not None},
    }
    model.file_schema_ = schema
    save(model, args.out)
    return Outcome(_describe(summary), summary)


def _describe(summary: dict[str, Any]) -> list[str]:
    lines = [
        f"Fitted {summary['method']} to {summary['target']!r} on {counted(summary['rows'], 'row')}"
        f", {counted(len(summary['features']), 'feature')} and {len(summary['classes']):,} classes"
        f" in {summary['seconds']:.1f} s ({summary['device']})."
    ]
    for name, value in summary["chosen"].items():
        shown = f"{value:.3g}" if isinstance(value, float) else value
        lines.append(f"Chose {name.replace('_', ' ')} {shown}.")
    if score := summary["score"]:
        lines.append(
            f"{score['kind'].capitalize()} accuracy{', by group' * score['grouped']}: "
            f"{score['accuracy']:.1%} (balanced {score['balanced_accuracy']:.1%}; "
            f"always answering the commonest class gives {score['baseline']:.1%})."
        )
    else:
        lines.append("There are too few rows for a score.")
    return [*lines, f"Saved {summary['model']}."]
