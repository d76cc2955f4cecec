"""The forest and the audit beside their peers, on inputs of every kind, by every interface."""

import argparse
import importlib
import tempfile
from dataclasses import replace
from functools import cache, partial

import contests
import joblib
import numpy as np
import pandas as pd
import tables
from harness import describe_machine
from peers import FORESTS, OURS, Ours
from standings import Standings
from threadpoolctl import threadpool_limits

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
ROWS = [*INPUTS, *CONTAINERS, *FILES]
WORKS = ["fit", "predict", "save", "load", "audit"]
CONTENDERS = [*FORESTS, "cleanlab"]
TEST_ROWS = 20_000
MIN_ROWS = 200


@cache
def works_here(contender):
    try:
        importlib.import_module(FORESTS[contender].module if contender in FORESTS else contender)
        if contender == "cuml":
            importlib.import_module("cupy").zeros(1)
    except Exception as error:
        print(f"skipped {contender}: {error}")
        return False
    return True


class Run:
    def __init__(self, args):
        self.args, self.standings = args, Standings()

    def table(self, generate, n_rows, n_test=TEST_ROWS):
        return generate(*(max(int(n * self.args.scale), MIN_ROWS) for n in (n_rows, n_test)))

    def chosen(self, contenders):
        return [name for name in contenders if name in self.args.contenders and works_here(name)]

    def works(self, *possible):
        return [work for work in possible if work in self.args.work]

    def race(self, name, table, contenders, measure):
        title = f"{name} {len(table.y):,} x {table.X.shape[1]}"
        n_earlier = len(list(self.standings.issues()))
        for contender in self.chosen(contenders):
            try:
                results = measure(contender)
            except Exception as error:
                print(f"{title}: {contender} FAILED: {error!r:.400}", flush=True)
                continue
            for work, result in results.items():
                self.standings.add(title, work, contender, result)
        self.standings.summarise(n_earlier)

    def forests(self, name, table, works, n_threads):
        def measure(contender):
            return contests.forest_results(FORESTS[contender], n_threads, table, works)

        filled = name == "half_missing"
        contenders = [other for other in FORESTS if filled or other != "intelex-filled"]
        self.race(name, table, contenders, measure)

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
            result = partial(contests.audit_result, FORESTS[forest], n_threads, table)
            whole = result()
            return {"audit": whole, "audit by a forest": result(True) if forest == OURS else whole}

        self.race(name, table, (OURS, "cleanlab"), measure)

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
            return contests.command_results(
                contender, joblib.cpu_count(), table, works, folder, suffix
            )

        with tempfile.TemporaryDirectory() as folder:
            contests.write_files(table, folder, suffix)
            if works := self.works("fit", "predict"):
                self.race(name, table, (OURS, *peers), partial(measure, works))
            if works := self.works("audit"):
                self.race(name, table, (OURS, "cleanlab"), partial(measure, works))


def forest_for_cleanlab(table):
    if not works_here("intelex"):
        return "scikit-learn"
    return "intelex-filled" if np.any(pd.isna(table.X)) else "intelex"


def held_in(container, X):
    if container == "numpy":
        return X
    columns = {f"x{index}": column.copy() for index, column in enumerate(X.T)}
    return importlib.import_module(container).DataFrame(columns)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of rows")
    parser.add_argument("--device", default="cpu", help="where ours runs")
    run = Run(parser.parse_args(argv))
    Ours.device = run.args.device
    describe_machine()
    for name in run.args.only:
        (run.input if name in INPUTS else run.file if name in FILES else run.container)(name)
    run.standings.print_tables()
    return run.standings


if __name__ == "__main__":
    main()
