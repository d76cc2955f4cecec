"""Write a copy of a table in which only the labels that the reviews correct differ."""

from argparse import ArgumentParser, Namespace

from gpu_ensembles.cli import arguments
from gpu_ensembles.cli.outcome import Outcome, show_notes
from gpu_ensembles.tables.options import ColumnChoices, counted


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a table in CSV, TSV, JSON, xlsx or Parquet")
    add("--target", required=True, metavar="COLUMN", help="the labels")
    arguments.add_reviewed(parser, required=True)
    add("--out", required=True, metavar="FIXED", help="the copy to write, in the table's format")
    add("--exact-labels", action="store_true", help=arguments.EXACT_LABELS_HELP)
    arguments.add_scheduler(parser)
    arguments.add_file_options(parser)


def run(args: Namespace) -> Outcome:
    from gpu_ensembles.cli.reviewed import WRONG_LABEL, ReviewedRows
    from gpu_ensembles.cli.training import open_table
    from gpu_ensembles.tables.correcting.copy import check_same_format, write_corrected
    from gpu_ensembles.tables.correcting.corrections import Corrections
    from gpu_ensembles.tables.writer import check_outputs

    check_same_format(args.file, args.out)
    check_outputs([args.out], [args.file, *args.reviewed])
    file, choices = open_table(args, streamed=True), arguments.options_from(args, ColumnChoices)
    target = file.resolve(args.target, "--target")
    with arguments.open_backend(args.scheduler, args.device) as backend:
        reviews = ReviewedRows.read(args.reviewed, file, choices, backend)
    show_notes(notes := [*file.notes, *reviews.notes])
    labels = reviews.corrections()
    write_corrected(file, target, Corrections(labels, reviews.examples), args.out)

    n_emptied, n_earlier = list(labels.values()).count(None), len(reviews.reversals())
    lines = [
        f"Wrote {args.out}, with {counted(len(labels), 'label')} changed by "
        f"{counted(len(reviews.rows), 'review')}."
    ]
    if n_emptied:
        lines.append(f"Emptied {counted(n_emptied, 'label')} reviewed as {WRONG_LABEL}.")
    if n_earlier:
        lines.append(f"The table already had {counted(n_earlier, 'correction')}.")
    summary = {"out": args.out, "target": target, **reviews.summary(), "changed": len(labels)}
    summary |= {"emptied": n_emptied, "already_corrected": n_earlier, "notes": notes}
    return Outcome(lines, summary)
