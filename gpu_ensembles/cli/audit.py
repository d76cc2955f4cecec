"""Find the wrong labels in a table, and write its suspect rows for review."""

import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import Outcome, show_notes, show_stage
from gpu_ensembles.tables.options import counted, listed

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit

# How the library's warning about IDs begins.
ID_WARNING = "Taken for row IDs"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=arguments.TABLE_HELP)
    add("--out", required=True, metavar="CSV", help=arguments.OUT_HELP)
    add("--all", action="store_true", help="write every row, flagged or not")
    add("--report", metavar="HTML", help="also write a web page, which works offline")
    add("--pred-probs", metavar="FILE", help="your own model's out-of-sample probabilities")
    arguments.add_noise_rate(parser)
    arguments.add_time_limit(parser)
    arguments.add_scheduler(parser)
    arguments.add_column_options(parser)
    arguments.add_file_options(parser)


def run(args: Namespace) -> Outcome:
    from gpu_ensembles.tables.writer import check_outputs

    check_outputs(
        [path for path in (args.out, args.report) if path is not None],
        [path for path in (args.file, args.pred_probs) if path is not None],
    )
    with arguments.connection(args) as client:
        return _audit(args, client)


def _audit(args: Namespace, client: Any) -> Outcome:
    from gpu_ensembles import audit_labels
    from gpu_ensembles.cli.review import Review
    from gpu_ensembles.cli.training import describe_fit, read_table, table_on_cluster
    from gpu_ensembles.tables.writer import write_table

    if (remote := table_on_cluster(args, client)) and (args.report or args.pred_probs):
        option = "--report" if args.report else "--pred-probs"
        raise ValueError(f"{option} needs a table that fits in memory; leave it out.")
    table, summary = (remote, remote.summary) if remote else read_table(args)
    notes = list(summary["notes"])

    show_stage(f"Auditing {counted(summary['rows'], 'row')}")
    began = time.perf_counter()
    audit = audit_labels(
        **_inputs(args, table),
        noise="auto" if args.noise is None else args.noise,
        drop_ids=False,  # the reader has decided, with --drop and --keep
        time_limit=args.time_limit,
        device=args.device,
        random_state=args.seed,
        client=client,
    )
    if audit.model is not None:
        summary |= describe_fit(audit.model, time.perf_counter() - began)
    audit = _with_ids_as_features(audit)

    review = remote.review(audit, args.all) if remote else Review(table, audit, args.all)
    show_notes(review.notes())
    write_table(args.out, review.chunks())
    summary["notes"] += review.notes()
    summary |= _findings(audit)
    summary |= {"out": args.out, "written_rows": len(review), "columns": review.names}
    written = f"Wrote {counted(len(review), 'row')} to {args.out}, most suspect first."
    if not len(review):
        none = "No checked row" if audit.unchecked_classes else "No row"
        written = f"{none} is flagged, so {args.out} has only a header. --all ranks every row."
    lines = [repr(audit), written]
    if n_unlabelled := summary["unlabelled_rows"]:
        suggested = f"Suggested a label for {counted(n_unlabelled, 'row')} without one, at the end"
        lines.append(f"{suggested}.")
        notes = [*notes, f"{suggested} of {Path(args.out).name}."]

    if args.report is not None:
        title = f"{table.target} in {Path(args.file).name}"
        audit.table.index = table.rows[: len(audit.table)]
        audit.to_html(args.report, table.cells[: len(audit.table)], title=title, notes=notes)
        lines.append(f"Wrote the report to {args.report}.")
    return Outcome(lines, summary | {"report": args.report})


def _inputs(args: Namespace, table: Any) -> dict[str, Any]:
    if args.pred_probs is None:
        return {"X": table.X, "y": table.y, "groups": table.groups}
    import pandas as pd

    from gpu_ensembles.tables.probabilities import read_probability_file

    # With no model of ours, the rows without a label get their suggestions from the audit.
    y = pd.Series(table.y).reindex(range(len(table.rows)))
    probabilities = read_probability_file(
        args.pred_probs, list(map(str, y.cat.categories)), table.rows
    )
    return {"X": table.features, "y": y, "pred_probs": probabilities}


def _with_ids_as_features(audit: "LabelAudit") -> "LabelAudit":
    """Whatever the audit still takes for an ID, the reader or --keep has made a feature."""
    if not audit.id_columns:
        return audit
    warning = (
        f"Used as features, though they look like row IDs: {listed(audit.id_columns)}. In a table "
        "sorted by label, an ID hides wrong labels; --drop leaves it out."
    )
    others = [line for line in audit.warnings if not line.startswith(ID_WARNING)]
    return replace(audit, warnings=[warning, *others])


def _findings(audit: "LabelAudit") -> dict[str, Any]:
    return {
        "noise_rate": audit.noise_rate,
        "noise_rate_interval": audit.noise_rate_interval,
        "caveat": audit.caveat,
        "assumption": audit.assumption,
        "flagged": audit.n_flagged,
        "by_class": audit.by_class().rename(index=str).to_dict("index"),
        "review_plan": audit.review_plan().reset_index().to_dict("records"),
        "id_columns": audit.id_columns,
        "leaking_columns": audit.leaking_columns,
        "conflicting_rows": len(audit.conflicts),
        "copied_rows": len(audit.copies),
        "unchecked_classes": list(map(str, audit.unchecked_classes)),
        "warnings": audit.warnings,
    }
