"""Write a saved model as ONNX or Treelite, to predict without Python."""

import os
from argparse import ArgumentParser, Namespace

from gpu_ensembles.cli.outcome import Outcome
from gpu_ensembles.tables.options import counted, listed

# A caller needs every input and class, so only a list that would fill the screen is cut short.
MAX_NAMED = 100
# What a column of each kind is given as.
ONNX_INPUTS = {
    "number": "Doubles",
    "datetime": "Doubles, as seconds since 1970",
    "duration": "Doubles, as seconds",
    "embedding": "Rows of doubles",
    "text": "Rows of code points, as int32 padded with zeros",
    "category": "Strings",
    "ordered": "Strings",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file, from fit or from gpu_ensembles.save")
    add("--out", required=True, metavar="FILE", help="to write, such as model.onnx")
    add(
        "--format",
        choices=["onnx", "treelite"],
        help="treelite takes only forests and boosted trees (default: onnx, unless FILE is .tl)",
    )


def run(args: Namespace) -> Outcome:
    from tqdm import tqdm

    from gpu_ensembles.persist.exporting import Predictor
    from gpu_ensembles.persist.model_file import load
    from gpu_ensembles.persist.onnx.export import write_onnx
    from gpu_ensembles.persist.treelite import describe_columns, to_treelite
    from gpu_ensembles.tables.writer import check_outputs

    check_outputs([args.out], [args.model])
    model = load(args.model)
    predictor = Predictor.of(model)
    file_format = args.format or ("treelite" if args.out.lower().endswith(".tl") else "onnx")
    try:
        if file_format == "onnx":
            columns = write_onnx(predictor, args.out)
            inputs: dict[str, list[str]] = {}
            for column in columns:
                inputs.setdefault(ONNX_INPUTS[column["kind"]], []).append(column["input"])
            lines = [f"{kind}: {listed(names, MAX_NAMED)}." for kind, names in inputs.items()]
        else:
            to_treelite(model, args.out)
            columns = describe_columns(predictor)
            lines = ["It takes a matrix of doubles, whose columns --json lists."]
    except ImportError as error:
        raise RuntimeError(error) from error

    classes, n_bytes = predictor.classes.tolist(), os.path.getsize(args.out)
    size = tqdm.format_sizeof(n_bytes, "B")
    lines = [
        f"Wrote {args.out} ({size}), for {counted(len(columns), 'column')}.",
        *lines,
        f"The classes, in order: {listed(list(map(str, classes)), MAX_NAMED)}.",
    ]
    summary = {"out": args.out, "format": file_format, "bytes": n_bytes}
    return Outcome(lines, summary | {"classes": classes, "columns": columns})
