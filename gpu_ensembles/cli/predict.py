"""Write a saved model's prediction for each row of a table."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import Outcome, show_notes
from gpu_ensembles.tables.options import counted, quoted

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
    arguments.add_scheduler(parser)
    arguments.add_file_options(parser)


def run(args: Namespace) -> Outcome:
    from tqdm import tqdm

    from gpu_ensembles.persist.model_file import load
    from gpu_ensembles.tables.prediction import PredictionInput
    from gpu_ensembles.tables.writer import check_outputs, write_table

    check_outputs([args.out], [args.model, args.file])
    counts: Counter[str] = Counter()

    def counting(results: Iterator[tuple[Any, Counter[str]]]) -> Iterator[Any]:
        with tqdm(desc="Predicting", unit=" rows", disable=None, delay=1, leave=False) as progress:
            for table, own in results:
                counts.update(own)
                progress.update(len(table))
                yield table

    with arguments.connection(args) as client:
        model = load(args.model).set_params(device=args.device)
        source = PredictionInput(args.file, model, arguments.read_options(args), args.id)
        job = model, source, args.probabilities
        write_table(args.out, counting(_on_cluster(client, *job) if client else _predict(*job)))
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


def _predict(model: Any, source: Any, probabilities: bool) -> Iterator[tuple[Any, Counter[str]]]:
    """For each chunk of the file, the table to write and how often it names each class."""
    import pandas as pd

    from gpu_ensembles.tables.writer import side_by_side

    for chunk, X in source:
        if probabilities:
            by_class = model.predict_proba(X)
            labels = model.classes_[by_class.argmax(axis=1)]
        else:
            labels = model.predict(X)
        columns = [("row", chunk.rows), *((name, chunk.cells[name]) for name in source.ids)]
        columns.append(("prediction", labels))
        if probabilities:
            names = (f"probability_{label}" for label in model.classes_)
            columns += zip(names, by_class.round(DECIMALS).T, strict=True)
        counts = {str(label): n for label, n in pd.Series(labels).value_counts().items()}
        yield side_by_side(columns), Counter(counts)


def _on_cluster(client: Any, model: Any, source: Any, probabilities: bool) -> Iterator[Any]:
    """The same, with each part of a Parquet table read and predicted by a worker."""
    from gpu_ensembles.cli.on_cluster import rows_per_part
    from gpu_ensembles.dask.workers import Workers
    from gpu_ensembles.device.arrays import spans_of
    from gpu_ensembles.device.cpu import Cpu

    with Workers(client, model.device) as workers:
        if not (parts := source.file.split(rows_per_part(source.file, workers.memory_bytes))):
            raise ValueError(
                "predict takes --scheduler only with Parquet, which workers can share."
            )
        shared = model.set_params(n_jobs=1), source.of_part(parts[0]), probabilities
        # A few at a time, since results wait on the workers until they are written.
        for span in spans_of(len(parts), 2 * workers.n_threads):
            for results, seen in workers.map(Cpu(), _predict_part, shared, parts[span]):
                source.take_in(seen)
                yield from results


def _predict_part(shared: tuple[Any, Any, bool], part: Any) -> tuple[list[Any], Any]:
    model, source, probabilities = shared
    return list(_predict(model, source := source.of_part(part), probabilities)), source
