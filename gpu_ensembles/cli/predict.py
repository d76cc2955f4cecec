"""Write a saved model's prediction for each row of a table."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import Outcome, show_notes
from gpu_ensembles.io.tables.options import counted, quoted

DECIMALS = 6


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file, from fit or from gpu_ensembles.save")
    add("file", metavar="FILE", help=arguments.TABLE_HELP)
    add("--out", required=True, metavar="CSV", help=arguments.OUT_HELP)
    add("--probabilities", action="store_true", help="add a column for each class")
    add(
        "--id",
        action="extend",
        nargs="+",
        default=[],
        metavar="COLUMN",
        help="columns to copy to the output (default: those that were IDs at fit)",
    )
    arguments.add_file_options(parser)


def run(args: Namespace) -> Outcome:
    import pandas as pd
    from tqdm import tqdm

    from gpu_ensembles.io.model_file import load
    from gpu_ensembles.io.tables.prediction import PredictionInput
    from gpu_ensembles.io.tables.writer import check_outputs, side_by_side, write_table

    check_outputs([args.out], [args.model, args.file])
    arguments.check_device(args.device)
    model = load(args.model).set_params(device=args.device)
    source = PredictionInput(args.file, model, arguments.read_options(args), args.id)
    counts: Counter[str] = Counter()

    def results(progress: Any) -> Iterator[Any]:
        for chunk, X in source:
            if args.probabilities:
                shares = model.predict_proba(X)
                labels = model.classes_[shares.argmax(axis=1)]
            else:
                labels = model.predict(X)
            columns = [("row", chunk.rows), *((name, chunk.cells[name]) for name in source.ids)]
            columns.append(("prediction", labels))
            if args.probabilities:
                names = (f"probability_{label}" for label in model.classes_)
                columns += zip(names, shares.round(DECIMALS).T, strict=True)
            counts.update({str(label): n for label, n in pd.Series(labels).value_counts().items()})
            progress.update(len(labels))
            yield side_by_side(columns)

    with tqdm(desc="Predicting", unit=" rows", disable=None, delay=1, leave=False) as progress:
        write_table(args.out, results(progress))
    show_notes(source.notes)
    commonest = ", ".join(f"{quoted(label)} {n:,}" for label, n in counts.most_common(10))
    lines = [
        f"Wrote {counted(counts.total(), 'prediction')} to {args.out}: {commonest}"
        + (", ..." if len(counts) > 10 else ".")
    ]
    summary = {
        "out": args.out,
        "rows": counts.total(),
        "predicted": dict(counts.most_common()),
        "ids": source.ids,
        "notes": source.notes,
    }
    return Outcome(lines, summary)
