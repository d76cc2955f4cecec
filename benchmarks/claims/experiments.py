"""Test the thesis's claims on the synthetic problems, and on a folder of tables if one is given.

A table is a CSV file, gzipped or not, with its labels in `target`. The settings are this library's:
see docs/thesis-claims.md.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import gpu_ensembles as ge
from benchmarks.claims.verdicts import HIGH_NOISE, draw, judge
from benchmarks.harness import add_only
from benchmarks.speed.svm import GRIDS
from benchmarks.tables import PROBLEMS, make_problem
from gpu_ensembles import analysis

PROBLEM_ROWS, TEST_ROWS = 3000, 1000
# With more wrong labels than this to begin with, a table cannot stand for clean ones.
MAX_KNOWN_NOISE = 0.1
NOISE = (0, HIGH_NOISE / 2, HIGH_NOISE)
ONE_CORE = {"device": "cpu", "n_jobs": 1, "verbose": False}


def subsampling():
    kinds = {"bagging": ge.SubsampledBaggingClassifier, "forest": ge.SubsampledForestClassifier}
    return NOISE, {
        f"{name}, rate {rate}": kind(n_estimators=300, sampling_rate=rate, **ONE_CORE)
        for name, kind in kinds.items()
        for rate in (1, "auto")
    }


def cleansing():
    plain = {"protect_classes": False, **ONE_CORE}
    return NOISE, {
        "tuned threshold": ge.CleansedClassifier(**plain),
        "majority filter": ge.CleansedClassifier(threshold="majority", n_folds=None, **plain),
        "no cleaning": ge.SubsampledForestClassifier(sampling_rate=1, **ONE_CORE),
    }


def boosting():
    same_members = {"member": "random_tree", "max_depth": None}
    return NOISE, {
        "vote-boosting": ge.VoteBoostingClassifier(sampling_rate=1, **ONE_CORE),
        "AdaBoost, depth 3": ge.AdaBoostClassifier(**ONE_CORE),
        "AdaBoost, random trees": ge.AdaBoostClassifier(**same_members, **ONE_CORE),
    }


def svm():
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    prepare = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    # Folds in the file's order would handicap the search on a sorted table.
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return [0], {
        "POSE": ge.SVMEnsembleClassifier(**ONE_CORE),
        "tuned SVM": make_pipeline(prepare, GridSearchCV(SVC(), GRIDS, cv=folds)),
    }


def pool():
    return [0], {
        "pool": ge.HeterogeneousEnsembleClassifier(correct_noise=False, **ONE_CORE),
        "forest": ge.SubsampledForestClassifier(300, **ONE_CORE),
        "SVMs": ge.SVMEnsembleClassifier(300, **ONE_CORE),
        "networks": ge.MLPEnsembleClassifier(300, **ONE_CORE),
    }


EXPERIMENTS = {each.__name__: each for each in (subsampling, cleansing, boosting, svm, pool)}


def record(model, X, y):
    if isinstance(model, ge.SubsampledBaggingClassifier):
        return {"margin": analysis.margins(model, X, y).mean()}
    return {"shape": model.shape_} if isinstance(model, ge.VoteBoostingClassifier) else {}


def read_tables(folder, max_rows, max_classes):
    tables = {}
    for name in PROBLEMS:
        X, y = make_problem(name, PROBLEM_ROWS, seed=0)
        tables[name] = pd.DataFrame(X).rename(columns=str), y
    for path in sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")] if folder else []):
        X = pd.read_csv(path, nrows=max_rows + 1)
        if "target" not in X:
            raise SystemExit(f"{path} has no column called target.")
        y = X.pop("target")
        known_noise = np.mean(X.pop("true_target") != y) if "true_target" in X else 0
        if len(y) <= max_rows and y.nunique() <= max_classes and known_noise <= MAX_KNOWN_NOISE:
            name = path.name.partition(".csv")[0]
            tables[path.name if name in tables else name] = X, y
    return tables


def run_experiment(name, tables, args):
    noise, methods = EXPERIMENTS[name]()
    X, y = tables[PROBLEMS[0]]
    for method in methods.values():
        # Loading the kernels is no part of a method's cost.
        if hasattr(method, "device"):
            method.fit(X[:60], y[:60])
    with threadpool_limits(1):
        return analysis.compare(
            methods,
            tables,
            noise=noise,
            n_repeats=args.repeats,
            max_train_rows=args.train_rows,
            max_test_rows=TEST_ROWS,
            record=record,
        ).results


def add_arguments(parser):
    add_only(parser, EXPERIMENTS)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="of tables")
    add("--out", type=Path, default=Path("build/claims"), help="for each fit's result, and a plot")
    add("--reuse", action="store_true", help="read the results that --out already has")
    add("--max-rows", type=int, default=1000, help="skip longer tables")
    add("--max-classes", type=int, default=3, help="skip tables with more classes")
    add("--train-rows", type=int, default=300, help="the most rows in a fit")
    add("--repeats", type=int, default=1, help="of the 3-fold cross-validation")


def run(args):
    if args.folder and not args.folder.is_dir():
        raise SystemExit(f"{args.folder} is not a folder.")
    tables = read_tables(args.folder, args.max_rows, args.max_classes)
    args.out.mkdir(parents=True, exist_ok=True)

    comparisons = {}
    for name in args.only:
        path, began = args.out / f"{name}.csv", time.process_time()
        if not (args.reuse and path.exists()):
            run_experiment(name, tables, args).to_csv(path, index=False)
        comparisons[name] = comparison = analysis.Comparison(pd.read_csv(path))
        print(f"\n{name}, {time.process_time() - began:.0f} CPU seconds")
        print(f"on {', '.join(comparison.errors().index)}\n{comparison}")
        print(*judge(name, comparison), sep="\n", flush=True)
    draw(comparisons, args.out / "thesis-claims.png")
