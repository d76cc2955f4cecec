"""Measure this checkout's speed and accuracy. `NAME --help` lists a benchmark's options."""

import argparse
import importlib
import sys

from benchmarks.harness import describe_machine

# Each benchmark's module, which has `add_arguments(parser)` and `run(args)`, and its line of help.
BENCHMARKS = {
    "forest": ("speed.forest", "the forest's time and memory on the CPU"),
    "boosting": ("speed.boosting", "the time of vote-boosting and AdaBoost"),
    "gradient-boosting": ("speed.gradient_boosting", "boosted trees beside LightGBM and XGBoost"),
    "svm": ("speed.svm", "the SVM ensemble's time"),
    "mlp": ("speed.mlp", "the time of bagged networks and the heterogeneous pool"),
    "classical": ("speed.classical", "the classical ensembles' time"),
    "audit": ("speed.audit", "the audit's time beside cleanlab"),
    "text": ("speed.text", "the audit of text beside cleanlab, and of a sparse matrix"),
    "serving": ("speed.serving", "predicting one row and many, beside LightGBM and CatBoost"),
    "pool": ("speed.pool", "the audit's time over a league, and its model's size and speed"),
    "compiling": ("speed.compiling", "the first fit and audit after installing"),
    "inputs": ("inputs.comparison", "the forest and the audit on every kind of input"),
    "scaling": ("speed.scaling", "time and memory at ten times the rows, columns or classes"),
    "dask": ("speed.dask", "the overhead of a Dask cluster"),
    "gpu": ("gpu.check", "the kernels' tests, then times on a GPU"),
    "league": ("accuracy.league", "error, log loss and flags over fixed splits of many tables"),
    "text-model": ("accuracy.text_model", "a sentence encoder beside cleanlab on its embeddings"),
    "engines": ("accuracy.engines", "whether the forest's engines agree over a league"),
    "whole-tables": ("accuracy.whole_tables", "test error on CSV files, beside boosted trees"),
    "flags": ("accuracy.flags", "the audit's flags and range on CSV files"),
    "calibration": ("accuracy.calibration", "the calibration of p_wrong on synthetic problems"),
    "confirmed-errors": ("accuracy.confirmed_errors", "recall of errors that people confirmed"),
    "reviews": ("accuracy.reviews", "what a few hundred reviewed rows teach, over a league"),
    "claims": ("claims.experiments", "which of the thesis's claims hold"),
}


def main(argv=None):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    names = parser.add_subparsers(title="benchmarks", dest="name", metavar="NAME", required=True)
    for name, (_, summary) in BENCHMARKS.items():
        names.add_parser(name, help=summary, add_help=False)
    # Only the chosen module is imported, since some need optional packages.
    chosen, rest = parser.parse_known_args(argv)
    module = importlib.import_module(f"benchmarks.{BENCHMARKS[chosen.name][0]}")
    parser = argparse.ArgumentParser(f"{parser.prog} {chosen.name}", description=module.__doc__)
    module.add_arguments(parser)
    args = parser.parse_args(rest)
    describe_machine()
    return module.run(args)


if __name__ == "__main__":
    sys.exit(main())
