"""Write a saved model's prediction for each row of a table."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import Outcome, show_notes
from gpu_ensembles.data.limits import MAX_COLUMNS
from gpu_ensembles.tables.options import ReadOptions, counted, listed, quoted


class Cutoff(NamedTuple):
    """The class at index `positive` is predicted where its probability is at least `threshold`."""

    positive: int
    threshold: float

    def choose(self, probabilities: Any) -> Any:
        """Each row's index in the two classes."""
        is_positive = probabilities[:, self.positive] >= self.threshold
        return (is_positive == bool(self.positive)).astype(int)


def _probability(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a probability from 0 to 1")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file, from fit or from gpu_ensembles.save")
    add("file", metavar="FILE", help=arguments.TABLE_HELP)
    add("--out", required=True, metavar="CSV", help=arguments.OUT_HELP)
    add("--probabilities", action="store_true", help="add a column for each class")
    add(
        "--threshold",
        type=_probability,
        metavar="P",
        help="with two classes, predict the positive one where its probability is at least P",
    )
    add("--positive", metavar="CLASS", help="for --threshold (default: the later in sorted order)")
    add(
        "--explain",
        type=arguments.whole_number(1, MAX_COLUMNS),
        default=0,
        metavar="K",
        help="add each row's K leading columns, with their SHAP values for the predicted class",
    )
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

    from gpu_ensembles.persist.model_file import load, load_predictor
    from gpu_ensembles.tables.prediction import Observations, PredictionInput, open_for_model
    from gpu_ensembles.tables.writer import check_outputs, write_table

    check_outputs([args.out], [args.model, args.file])
    counts, observed = Counter[str](), Observations()

    def tables(results: Iterator[tuple[Any, Counter[str], Observations]]) -> Iterator[Any]:
        with tqdm(desc="Predicting", unit=" rows", disable=None, delay=1, leave=False) as progress:
            for table, chunk_counts, chunk_observed in results:
                counts.update(chunk_counts)
                observed.update(chunk_observed)
                progress.update(len(table))
                yield table

    with arguments.open_backend(args.scheduler, args.device) as backend:
        model = (load if args.explain or args.scheduler else load_predictor)(args.model)
        model.device = args.device
        cutoff = _read_cutoff(args, model)
        if args.explain and not hasattr(model, "shap_values"):
            raise ValueError(
                f"--explain needs a robust, forest or boosted model, not a {type(model).__name__}."
            )
        file = open_for_model(args.file, model, arguments.options_from(args, ReadOptions))
        source = PredictionInput(file, model, args.id)
        predict = partial(_predict, source, args.probabilities, cutoff, args.explain)
        write_table(args.out, tables(backend.predict(predict, model, file)))
    notes = file.notes + observed.notes()
    show_notes(notes)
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
        "notes": notes,
    }
    if cutoff:
        positive = str(model.classes_[cutoff.positive])
        lines.append(
            f"Predicted {quoted(positive)} where its probability is at least {cutoff.threshold}."
        )
        summary |= {"threshold": cutoff.threshold, "positive": positive}
    return Outcome(lines, summary)


def _read_cutoff(args: Namespace, model: Any) -> Cutoff | None:
    from gpu_ensembles.tables.classes import Classes

    if args.threshold is None:
        if args.positive is not None:
            raise ValueError("--positive names the class for --threshold, which is not given.")
        return None
    classes = [str(label) for label in model.classes_]
    if len(classes) != 2:
        raise ValueError(f"--threshold needs two classes, but {args.model} has {len(classes):,}.")
    if args.positive is None:
        return Cutoff(1, args.threshold)
    if (positive := Classes(classes).find(args.positive)) is None:
        raise ValueError(f"--positive {args.positive!r} is none of the classes: {listed(classes)}.")
    return Cutoff(classes.index(positive), args.threshold)


def _predict(
    source: Any, probabilities: bool, cutoff: Cutoff | None, n_leading: int, model: Any, file: Any
) -> Iterator[Any]:
    """For each chunk: the table to write, its rows in each class, and the `Observations` on it."""
    import pandas as pd

    from gpu_ensembles.explain.leading import leading_columns
    from gpu_ensembles.tables.writer import DECIMALS, side_by_side

    for chunk, X, observed in source.read(file):
        if probabilities or cutoff or n_leading:
            by_class = model.predict_proba(X)
            codes = cutoff.choose(by_class) if cutoff else by_class.argmax(axis=1)
            labels = model.classes_[codes]
        else:
            labels = model.predict(X)
        columns = [("row", chunk.rows), *((name, chunk.cells[name]) for name in source.ids)]
        columns.append(("prediction", labels))
        if probabilities:
            names = (f"probability_{label}" for label in model.classes_)
            columns += zip(names, by_class.round(DECIMALS).T, strict=True)
        if n_leading:
            leading = zip(*leading_columns(model, X, codes, n_leading), strict=True)
            for rank, (named, values) in enumerate(leading, 1):
                columns += [(f"column_{rank}", named), (f"shap_{rank}", values.round(DECIMALS))]
        counts = {str(label): n for label, n in pd.Series(labels).value_counts().items()}
        yield side_by_side(columns), Counter(counts), observed
