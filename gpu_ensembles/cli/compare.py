"""Rank the methods on a table, with more and more of its training labels made wrong."""

import math
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.methods import METHODS, make_estimator
from gpu_ensembles.cli.outcome import Outcome, show_stage
from gpu_ensembles.data.limits import MAX_ROWS
from gpu_ensembles.tables.options import counted

# What one would use without this library: a forest on samples of full size.
BASELINE = "plain-forest"
# SVMs and networks would more than double the time, and "robust" tries SVMs itself.
DEFAULT_METHODS = ["robust", "forest", "cleansed", "vote-boosting", "adaboost", BASELINE]
DEFAULT_NOISE = [0.0, 0.15, 0.3]
TRAIN_ROWS, TEST_ROWS = 2000, 5000


def add_arguments(parser: ArgumentParser) -> None:
    add, names = parser.add_argument, [*METHODS, BASELINE]
    add("file", metavar="FILE", help=arguments.TABLE_HELP)
    add(
        "--methods",
        nargs="+",
        choices=names,
        default=DEFAULT_METHODS,
        metavar="NAME",
        help=f"of {', '.join(names)} (default: {' '.join(DEFAULT_METHODS)})",
    )
    add(
        "--noise",
        nargs="+",
        type=arguments.noise_rate,
        default=DEFAULT_NOISE,
        metavar="RATE",
        help="the fractions of the training labels to change (default: 0 0.15 0.3)",
    )
    for option, least, most, default, text in [
        ("--folds", 2, 100, 3, "of the cross-validation"),
        ("--repeats", 1, 100, 1, "how often to draw the folds and the noise"),
        ("--max-rows", 10, MAX_ROWS, TRAIN_ROWS, "the most rows to train on"),
    ]:
        number = arguments.whole_number(least, most)
        add(option, type=number, default=default, metavar="N", help=f"{text} (default: {default})")
    arguments.add_column_options(parser)
    arguments.add_file_options(parser)


def run(args: Namespace) -> Outcome:
    from gpu_ensembles.analysis import compare
    from gpu_ensembles.cli.training import read_table

    with arguments.open_backend(None, args.device) as backend:
        table, summary, _ = read_table(args, backend)
    show_stage(f"Comparing on {counted(summary['rows'], 'row')}")
    began = time.perf_counter()
    comparison = compare(
        {method: _estimator(method, args.device) for method in args.methods},
        (table.field("X"), table.field("y").to_numpy(), table.groups_with_copies()),
        noise=args.noise,
        n_folds=args.folds,
        n_repeats=args.repeats,
        max_train_rows=args.max_rows,
        max_test_rows=max(TEST_ROWS, args.max_rows),
        random_state=args.seed,
    )
    results, errors = comparison.results, comparison.errors_by_noise()
    folds = results.drop_duplicates("fold")
    # The median leaves out the first fit's loading of the kernels.
    seconds = results.groupby("method")["seconds"].median()
    summary |= {
        "noise": errors.index.tolist(),
        "folds": len(folds) // args.repeats,
        "repeats": args.repeats,
        "grouped": args.group is not None,
        "train_rows": int(folds["train_rows"].max()),
        "test_rows": int(folds["test_rows"].sum()) // args.repeats,
        "methods": {
            name: {"mean_rank": rank, "errors": errors[name].tolist(), "fit_seconds": seconds[name]}
            for name, rank in comparison.mean_ranks().items()
        },
        "seconds": round(time.perf_counter() - began, 3),
    }
    return Outcome(_describe(summary, args.max_rows), summary)


def _estimator(method: str, device: str) -> Any:
    if method == BASELINE:
        return _estimator("forest", device).set_params(sampling_rate=1.0)
    return make_estimator(method, device=device, verbose=False)


def _describe(summary: dict[str, Any], max_rows: int) -> list[str]:
    methods = summary["methods"]
    width = max(map(len, methods))
    rates = "".join(f"{f'{100 * rate:g}% noise':>12}" for rate in summary["noise"])
    lines = [
        f"Test error on {summary['target']!r} over {summary['folds']} folds"
        f"{' of whole groups' * summary['grouped']}, with noise added to the training labels only.",
        "",
        f"{'':{width}}{rates}{'mean rank':>12}{'fit time':>11}",
    ]
    for name, result in methods.items():
        errors = "".join(f"{error:12.1%}" for error in result["errors"])
        lines.append(
            f"{name:{width}}{errors}{result['mean_rank']:12.2f}{result['fit_seconds']:9.2f} s"
        )
    n_rows, errors_of_best = summary["test_rows"], next(iter(methods.values()))["errors"]
    # Two standard errors of a proportion, which a flawless method must not bring to zero.
    error = (n_rows * sum(errors_of_best) / len(errors_of_best) + 1) / (n_rows + 2)
    margin = 2 * math.sqrt(error * (1 - error) / n_rows)
    lines += [
        "",
        f"With {counted(n_rows, 'test row')}, differences under about {100 * margin:.1f} points "
        "may be chance. Labels that are already wrong in the file add to every error.",
    ]
    if summary["train_rows"] == max_rows:
        lines.append(f"Each fit took at most {counted(max_rows, 'row')}; --max-rows raises that.")
    return lines
