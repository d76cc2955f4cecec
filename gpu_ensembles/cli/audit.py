"""Find the wrong labels in a table, and write its suspect rows for review."""

import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import Outcome, show_notes, show_stage
from gpu_ensembles.data.limits import MAX_ROWS
from gpu_ensembles.tables.options import counted, listed

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit
    from gpu_ensembles.cli.reviewed import ReviewedRows
    from gpu_ensembles.tables.parts import Table


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=arguments.TABLE_HELP)
    add("--out", required=True, metavar="CSV", help=arguments.OUT_HELP)
    which = parser.add_mutually_exclusive_group().add_argument
    which("--all", action="store_true", help="write every row, flagged or not")
    which(
        "--next",
        type=arguments.whole_number(1, MAX_ROWS),
        metavar="K",
        help="write the K rows whose review helps most, in place of the flagged rows",
    )
    add("--report", metavar="HTML", help="also write a web page, which works offline")
    add("--pred-probs", metavar="FILE", help="your own model's out-of-sample probabilities")
    arguments.add_fit_options(parser)


def run(args: Namespace) -> Outcome:
    from gpu_ensembles.cli.training import read_table

    _check_outputs(args)
    with arguments.open_backend(args.scheduler, args.device) as backend:
        return _audit(args, *read_table(args, backend))


def _check_outputs(args: Namespace) -> None:
    from gpu_ensembles.tables.writer import check_outputs

    check_outputs([args.out, args.report], [args.file, args.pred_probs, *args.reviewed])


def _audit(
    args: Namespace, table: "Table", summary: dict[str, Any], reviews: "ReviewedRows"
) -> Outcome:
    from gpu_ensembles import audit_labels
    from gpu_ensembles.audit.result import NEXT_REVIEWS
    from gpu_ensembles.cli.review import Review, Selection
    from gpu_ensembles.cli.training import describe_fit
    from gpu_ensembles.tables.seal import seal
    from gpu_ensembles.tables.writer import write_table

    show_stage(f"Auditing {counted(summary['rows'], 'row')}")
    began = time.perf_counter()
    audit = audit_labels(
        **_inputs(table, args.pred_probs),
        reviewed=reviews.argument(table.sample.y.categories),
        noise="auto" if args.noise is None else args.noise,
        drop_ids=False,  # the reader has decided, with --drop and --keep
        text_model=args.text_model,
        time_limit=args.time_limit,
        device=args.device,
        random_state=args.seed,
        client=table.client,
    )
    if audit.model is not None:
        summary |= describe_fit(audit.model, time.perf_counter() - began)

    n_unlabelled = summary["unlabelled_rows"]
    following = audit.next_to_review(args.next or NEXT_REVIEWS)
    selection = Selection(args.all, args.next and following.index.tolist(), list(reviews.rows))
    review = Review(table, audit, selection, audit.model if n_unlabelled else None)
    notes = review.notes()
    if audit.id_columns:
        notes.append(f"To audit without {listed(audit.id_columns)}, use --drop.")
    show_notes(notes)
    # Someone may have saved reviews under that name while the audit ran.
    _check_outputs(args)
    write_table(args.out, review.chunks())
    seal(args.out)
    summary["notes"] = [*summary["notes"], *notes]
    summary |= _findings(audit) | reviews.summary()
    summary["next"] = {"rows": len(following), "expected_wrong": following["p_wrong"].sum()}
    summary |= {"out": args.out, "written_rows": len(review), "columns": review.names}
    lines, notes = [repr(audit), _describe_written(args, audit, len(review))], summary["notes"]
    n_suggested = 0 if args.next else n_unlabelled - len(reviews.new_labels()) * (not args.all)
    if n_suggested:
        suggested = f"Suggested a label for {counted(n_suggested, 'row')} without one, at the end"
        lines.append(f"{suggested}.")
        notes = [*notes, f"{suggested} of {Path(args.out).name}."]

    if args.report is not None:
        from gpu_ensembles.cli.report import write_page

        write_page(args, table, audit, following.index, notes)
        lines.append(f"Wrote the report to {args.report}.")
    if args.next and len(review):
        lines.append(f"Fill in {review.names['reviewed_label']}, and add the file to --reviewed.")
    return Outcome(lines, summary | {"report": args.report})


def _describe_written(args: Namespace, audit: "LabelAudit", n_rows: int) -> str:
    if n_rows and args.next:
        return f"Wrote the next {counted(n_rows, 'row')} to review to {args.out}."
    if n_rows:
        return f"Wrote {counted(n_rows, 'row')} to {args.out}, most suspect first."
    if args.next:
        return f"Every label has been reviewed, so {args.out} has only a header."
    kind = "other " if audit.n_reviewed else "checked " if audit.unchecked_classes else ""
    return f"No {kind}row is flagged, so {args.out} has only a header. --all ranks every row."


def _inputs(table: "Table", pred_probs: str | None) -> dict[str, Any]:
    """The data for `audit_labels`. The labels are indexed by row number, for the report to show."""
    from gpu_ensembles.tables.probabilities import read_probability_file

    if pred_probs is None:
        return {"X": table.field("X"), "y": table.field("labels"), "groups": table.field("groups")}
    rows = table.parts.map(attrgetter("rows")).gather()
    classes = list(map(str, table.sample.y.categories))
    frames = read_probability_file(pred_probs, classes, rows)
    # With no model of ours, the rows without a label get their suggestions from the audit.
    return {
        "X": table.field("features"),
        "y": table.field("labels_of_all_rows"),
        "pred_probs": table.join(replace(table.parts, items=frames)),
    }


def _findings(audit: "LabelAudit") -> dict[str, Any]:
    return {
        "noise_rate": audit.noise_rate,
        "noise_rate_interval": audit.noise_rate_interval,
        "remaining_noise_rate": audit.remaining_noise_rate,
        "remaining_noise_rate_interval": audit.remaining_noise_rate_interval,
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
