"""The `gpu-ensembles` command.

A subcommand is a module with a one-line docstring, `add_arguments(parser)` if it has options of its
own, and `run(args)`, which returns an `Outcome`. It imports NumPy and the other libraries inside
`run`, to keep --help instant.
"""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from gpu_ensembles import __version__
from gpu_ensembles.cli import audit, compare, correct, demo, doctor, export, fit, predict
from gpu_ensembles.cli.arguments import add_common_options

COMMANDS = [audit, correct, fit, predict, export, compare, doctor, demo]
INTERRUPTED = 130
OBJECTS_BETWEEN_COLLECTIONS = 200_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee '{self.prog} --help'.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gpu-ensembles", description="Ensembles for tables whose labels are partly wrong."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        if hasattr(module, "add_arguments"):
            module.add_arguments(command)
        add_common_options(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = _parser().parse_args(argv)
    args.words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal cannot show must not fail a finished job.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if argv is None:
            _collect_garbage_rarely()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            # Dask's advice on a model that goes to its workers is nothing that a user could act on.
            warnings.filterwarnings("ignore", "Sending large graph")
            outcome = args.run(args)
        outcome.show(args.json)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if args.debug:
            raise
        _tell("error", _explain(error))
        return 1
    return outcome.status


def _collect_garbage_rarely() -> None:
    """Imports make most of the process's objects, and those are never garbage."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if isinstance(error, ValueError | OSError | RuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error} (--debug shows where)"


def _tell(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
