"""Train a model on a table, score it on rows it never saw, and save it."""

import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict
from typing import Any

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.methods import METHODS, PARTITIONED_METHODS, make_estimator
from gpu_ensembles.cli.outcome import Outcome, show_stage
from gpu_ensembles.data.limits import MAX_MEMBERS
from gpu_ensembles.tables.options import counted, quoted

# Options that only some methods have, by parameter.
OPTIONS = {
    "n_estimators": "--members",
    "noise": "--noise-rate",
    "time_limit": "--time-limit",
    "text_model": "--text-model",
}
MAX_NAMED_MODELS, MAX_NAMED_COLUMNS = 4, 5


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=arguments.TABLE_HELP)
    add("--out", required=True, metavar="MODEL", help="the model file to write")
    add("--method", choices=METHODS, default=next(iter(METHODS)), help="default: %(default)s")
    add(
        "--members",
        type=arguments.whole_number(1, MAX_MEMBERS),
        dest="n_estimators",
        metavar="N",
        help="the size of the ensemble (default: the method's own; robust sizes itself)",
    )
    arguments.add_fit_options(parser)


def run(args: Namespace) -> Outcome:
    from gpu_ensembles.audit.summary import describe_leaks
    from gpu_ensembles.cli.reviewed import ReviewedRows
    from gpu_ensembles.cli.scoring import EmptiedRows, fit_and_score
    from gpu_ensembles.cli.training import describe_fit, read_table
    from gpu_ensembles.data.labelled_rows import labels_checked
    from gpu_ensembles.persist.model_file import save
    from gpu_ensembles.tables.writer import check_outputs

    check_outputs([args.out], [args.file, *args.reviewed])
    model = _estimator(args)
    with arguments.open_backend(args.scheduler, args.device) as backend:
        # Only robust learns from the labels that the reviews replaced.
        changes = ReviewedRows.completions if args.method == "robust" else ReviewedRows.corrections
        in_memory = args.method not in PARTITIONED_METHODS
        table, about_table, reviews = read_table(args, backend, in_memory, changes)
        leaks = table.leaking_columns()
        emptied = EmptiedRows.find(table, reviews)
        table.sample.release_cells()

        show_stage(f"Fitting on {counted(about_table['rows'], 'row')}")
        began = time.perf_counter()
        with labels_checked():
            score = fit_and_score(model, table, args.seed, reviews, emptied)
    advice = "A column made from the label flatters the score: drop it and fit again."
    summary: dict[str, Any] = {
        "model": args.out,
        "method": args.method,
        **about_table,
        **reviews.summary(),
        **describe_fit(model, time.perf_counter() - began),
        "chosen": {
            name: getattr(model, f"{name}_")
            for name, value in model.get_params(deep=False).items()
            if value == "auto" and name not in ("device", "engine") and hasattr(model, f"{name}_")
        },
        "composition": _composition(model),
        "importances": _importances(model),
        "cleaning": _cleaning(model),
        "score": score and asdict(score) | {"grouped": args.group is not None},
        "leaking_columns": leaks,
        "warnings": [f"{describe_leaks(leaks)} {advice}"] if leaks else [],
    }
    model.file_schema_ = table.sample.schema
    save(model, args.out)
    return Outcome(_describe(summary), summary)


def _estimator(args: Namespace) -> Any:
    """The estimator of --method. An option that it lacks is refused, not silently ignored."""
    given = {name: value for name in OPTIONS if (value := getattr(args, name)) is not None}
    model = make_estimator(args.method, device=args.device, random_state=args.seed, **given)
    for name in given:
        if name not in model.get_params(deep=False):
            able = [each for each in METHODS if name in make_estimator(each).get_params(deep=False)]
            raise ValueError(
                f"--method {args.method} takes no {OPTIONS[name]}. These do: {', '.join(able)}."
            )
    return model


def _composition(model: Any) -> dict[str, float]:
    """Each model's fraction of a pool, largest first. `composition_` holds weights or counts."""
    parts = Counter(getattr(model, "composition_", {}))
    return {name: size / parts.total() for name, size in parts.most_common() if size}


def _importances(model: Any) -> dict[str, float]:
    """Each column's importance, largest first; empty for a method that has none."""
    if not hasattr(model, "feature_importances_"):
        return {}
    by_name = zip(model.encoder_.names, model.feature_importances_.tolist(), strict=True)
    return dict(sorted(by_name, key=lambda each: -each[1]))


def _cleaning(model: Any) -> dict[str, Any] | None:
    if not hasattr(model, "touched_rows_"):
        return None
    return {
        "touched_rows": len(model.touched_rows_),
        "helped": model.helped_,
        "gain": None if model.helped_ is None else float(model.gain_),
    }


def _describe_cleaning(touched_rows: int, helped: bool | None, gain: float | None) -> str:
    dropped = f"Dropped {counted(touched_rows, 'row')} with a doubtful label"
    if gain is None:
        return f"{dropped}; there are too few rows to measure whether cleaning helps."
    if not helped:
        return f"{dropped}: cleaning did not help."
    return f"{dropped}: cleaning helped, by {100 * gain:+.2f} points of cross-validated accuracy."


def _describe(summary: dict[str, Any]) -> list[str]:
    lines = [
        f"Fitted {summary['method']} to {summary['target']!r} on {counted(summary['rows'], 'row')}"
        f", {counted(len(summary['features']), 'feature')} and {len(summary['classes']):,} classes"
        f" in {summary['seconds']:.1f} s ({summary['device']})."
    ]
    for name, value in summary["chosen"].items():
        shown = f"{value:.3g}" if isinstance(value, float) else value
        lines.append(f"Chose {name.replace('_', ' ')} {shown}.")
    if leading := [each for each in summary["importances"].items() if each[1]][:MAX_NAMED_COLUMNS]:
        named = ", ".join(f"{quoted(name)} {fraction:.0%}" for name, fraction in leading)
        lines.append(f"Leading columns: {named}.")
    elif composition := summary["composition"]:
        parts = list(composition.items())
        named = "; ".join(f"{fraction:.0%} {name}" for name, fraction in parts[:MAX_NAMED_MODELS])
        rest = f"; and {len(parts) - MAX_NAMED_MODELS} more" * (len(parts) > MAX_NAMED_MODELS)
        lines.append(f"Pooled {named}{rest}.")
    if cleaning := summary["cleaning"]:
        lines.append(_describe_cleaning(**cleaning))
    if summary["reviewed"]:
        lines.append(
            f"Used {counted(summary['reviewed'], 'review')}, with {summary['found_wrong']:,} "
            "wrong. The scores are against the labels as first given."
        )
    if summary["newly_labelled"]:
        lines.append(f"The reviews label {counted(summary['newly_labelled'], 'more row')}.")
    if score := summary["score"]:
        lines.append(
            f"{score['kind'].capitalize()} accuracy{', by group' * score['grouped']}: "
            f"{score['accuracy']:.1%} (balanced {score['balanced_accuracy']:.1%}; "
            f"always answering the commonest class gives {score['baseline']:.1%})."
        )
        auc = "" if score["auc"] is None else f"AUC {score['auc']:.1%}; "
        lines.append(f"Against the given labels: {auc}log loss {score['log_loss']:.3f}.")
    else:
        lines.append("There are too few rows for a score.")
    return [*lines, *summary["warnings"], f"Saved {summary['model']}."]
