"""The forest and the audit beside their peers, on inputs of every kind, by every interface."""

import importlib
import tempfile
from dataclasses import replace
from functools import cache, partial

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import tables
from benchmarks.harness import add_only, add_scale
from benchmarks.inputs import timings
from benchmarks.inputs.peers import FORESTS, OUR_DEFAULT, OURS, Ours
from benchmarks.inputs.results import Results

# Each input's generator, its rows for the forest, and its rows for the audit.
INPUTS = {
    "few_rows": (tables.clusters, 200, 200),
    "many_rows": (tables.clusters, 2_000_000, 200_000),
    "few_columns": (partial(tables.clusters, n_columns=5), 100_000, 30_000),
    "many_columns": (tables.images, 20_000, 5_000),
    "many_classes": (partial(tables.clusters, n_classes=100), 20_000, 10_000),
    "strings": (tables.strings, 100_000, 30_000),
    "half_missing": (tables.half_missing, 100_000, 30_000),
    "duplicates": (tables.duplicates, 100_000, 30_000),
    "one_thread": (tables.clusters, 50_000, 20_000),
}
CONTAINERS = ("numpy", "pandas", "polars")
CONTAINER_ROWS = 20_000
# Each file's format, its rows, and the peers that can lead there: imports decide a small file.
FILES = {
    "small_csv": ("csv", 200, ("scikit-learn", "ydf")),
    "small_parquet": ("parquet", 200, ("scikit-learn", "ydf")),
    "large_csv": ("csv", 200_000, ("intelex", "lightgbm")),
    "large_parquet": ("parquet", 200_000, ("intelex", "lightgbm")),
}
WORKS = ["fit", "predict", "save", "load", "audit"]
CONTENDERS = [*FORESTS, OUR_DEFAULT, "cleanlab"]
TEST_ROWS = 20_000


@cache
def works_here(contender):
    contender = OURS if contender == OUR_DEFAULT else contender
    try:
        importlib.import_module(FORESTS[contender].module if contender in FORESTS else contender)
        if contender == "cuml":
            importlib.import_module("cupy").zeros(1)
    except Exception as error:
        print(f"skipped {contender}: {error}")
        return False
    return True


class Comparison:
    def __init__(self, args):
        self.args, self.results = args, Results()

    def table(self, generate, n_rows, n_test=TEST_ROWS):
        return generate(*(tables.scaled_rows(n, self.args.scale) for n in (n_rows, n_test)))

    def chosen(self, contenders):
        return [name for name in contenders if name in self.args.contenders and works_here(name)]

    def works(self, *possible):
        return [work for work in possible if work in self.args.work]

    def compare(self, name, table, contenders, measure):
        title = f"{name} {len(table.y):,} x {table.X.shape[1]}"
        n_earlier = len(list(self.results.closest_peers()))
        for contender in self.chosen(contenders):
            try:
                results = measure(contender)
            except Exception as error:
                print(f"{title}: {contender} FAILED: {error!r:.400}", flush=True)
                continue
            for work, result in results.items():
                self.results.add(title, work, contender, result)
        self.results.summarise(n_earlier)

    def forests(self, name, table, works, n_threads):
        def measure(contender):
            return timings.forest_results(FORESTS[contender], n_threads, table, works)

        filled = name == "half_missing"
        contenders = [other for other in FORESTS if filled or other != "intelex-filled"]
        self.compare(name, table, contenders, measure)

    def input(self, name):
        generate, n_rows, n_audited = INPUTS[name]
        n_threads = 1 if name == "one_thread" else joblib.cpu_count()
        with threadpool_limits(n_threads):
            if works := self.works("fit", "predict", "save", "load"):
                self.forests(name, self.table(generate, n_rows), works, n_threads)
            if self.works("audit"):
                self.audits(name, self.table(generate, n_audited), n_threads)

    def audits(self, name, table, n_threads):
        def measure(contender):
            forest = OURS if contender == OURS else forest_for_cleanlab(table)
            result = partial(timings.audit_result, FORESTS[forest], n_threads, table)
            whole = result()
            return {"audit": whole, "audit by a forest": result(True) if forest == OURS else whole}

        self.compare(name, table, (OURS, "cleanlab"), measure)

    def container(self, name):
        table, works = self.table(tables.clusters, CONTAINER_ROWS), self.works("fit", "predict")
        if works and works_here(name):
            table = replace(table, X=held_in(name, table.X), X_test=held_in(name, table.X_test))
            self.forests(name, table, works, joblib.cpu_count())

    def file(self, name):
        suffix, n_rows, peers = FILES[name]
        table = self.table(tables.clusters, n_rows, n_test=n_rows)

        def measure(works, contender):
            if contender == "cleanlab":
                contender = forest_for_cleanlab(table)
            return timings.command_results(
                contender, joblib.cpu_count(), table, works, folder, suffix
            )

        with tempfile.TemporaryDirectory() as folder:
            timings.write_files(table, folder, suffix)
            if works := self.works("fit", "predict"):
                self.compare(name, table, (OURS, OUR_DEFAULT, *peers), partial(measure, works))
            if works := self.works("audit"):
                self.compare(name, table, (OURS, "cleanlab"), partial(measure, works))


def forest_for_cleanlab(table):
    if not works_here("intelex"):
        return "scikit-learn"
    return "intelex-filled" if np.any(pd.isna(table.X)) else "intelex"


def held_in(container, X):
    if container == "numpy":
        return X
    columns = {f"x{index}": column.copy() for index, column in enumerate(X.T)}
    return importlib.import_module(container).DataFrame(columns)


def add_arguments(parser):
    add_only(parser, [*INPUTS, *CONTAINERS, *FILES])
    add_scale(parser)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--device", default="cpu", help="where ours runs")


def run(args):
    comparison, Ours.device = Comparison(args), args.device
    for name in args.only:
        if name in INPUTS:
            comparison.input(name)
        elif name in FILES:
            comparison.file(name)
        else:
            comparison.container(name)
    comparison.results.print_tables()
