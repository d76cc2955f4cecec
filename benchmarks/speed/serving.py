"""Predicting one row and many with the default RobustClassifier, beside LightGBM and CatBoost.

Every library has its default settings. Also times the SHAP values of 1,000 rows.
"""

import json
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import gpu_ensembles as ge
from benchmarks.harness import add_only, add_scale, report, scaled, show, timed, timed_once
from benchmarks.tables import read_csv, scaled_rows, strings

TRAINING_ROWS, BATCH_ROWS, SINGLE_ROWS, EXPLAINED_ROWS = 20_000, 100_000, 300, 1000
PARTS = ("frame", "array", "onnx", "shap")
PEERS = ("lightgbm", "catboost")


def add_arguments(parser):
    parser.add_argument("--csv", help="a table with a column `target`, in place of a synthetic one")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(filter(find_spec, PEERS)))
    add_only(parser, PARTS)
    add_scale(parser)


def load_table(path, scale):
    """Training rows, their labels, and other rows. CatBoost takes no missing category."""
    n_rows, n_new = scaled_rows(TRAINING_ROWS, scale), scaled_rows(BATCH_ROWS, scale)
    if path is None:
        table = strings(n_rows, n_new)
        return table.X, table.y, table.X_test
    X, y = read_csv(path)
    X = X.fillna(dict.fromkeys(X.select_dtypes(exclude="number"), "missing"))
    random = np.random.default_rng(0)
    training, rest = np.split(random.permutation(len(y)), [min(n_rows, len(y) * 2 // 3)])
    return X.iloc[training], y[training], X.iloc[random.choice(rest, n_new)]


def ours(X, y):
    return ge.RobustClassifier(device="cpu", random_state=0).fit(X, y)


def fit_peer(name, X, y, categorical=()):
    if name == "lightgbm":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(verbose=-1).fit(X, y)
    from catboost import CatBoostClassifier

    options = {"verbose": False, "allow_writing_files": False, "cat_features": list(categorical)}
    return CatBoostClassifier(**options).fit(X, y)


def split_rows(X, scale):
    """Each call gets a new row, so the paths through the trees are not already in the cache."""
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    return [rows[[i]] for i in range(scaled(SINGLE_ROWS, scale))]


def measure(source, name, predict, rows, batch, our_times=(None, None)):
    """Reports and returns the median time for one of `rows`, and the time for the batch."""
    predict(rows[0])
    seconds = []
    for row in rows:
        start = time.perf_counter()
        predict(row)
        seconds.append(time.perf_counter() - start)
    for_batch, probabilities = timed(partial(predict, batch))
    report(f"one row, {source}", name, median(seconds), ours=our_times[0])
    report(f"{len(probabilities):,} rows, {source}", name, for_batch, ours=our_times[1])
    return median(seconds), for_batch


def from_frames(model, X, y, new, dtypes, args):
    """LightGBM takes no strings, so it is timed with their conversion, and on categories too."""
    rows, source = split_rows(new, args.scale), "frame of strings"
    our_times = measure(source, "gpu_ensembles", model.predict_proba, rows, new)
    if "catboost" in args.peers:
        peer = fit_peer("catboost", X, y, dtypes)
        measure(source, "catboost", peer.predict_proba, rows, new, our_times)
    if "lightgbm" in args.peers:
        peer = fit_peer("lightgbm", X.astype(dtypes), y)

        def predict(frame):
            return peer.predict_proba(frame.astype(dtypes))

        measure(source, "lightgbm", predict, rows, new, our_times)
        new = new.astype(dtypes)
        rows, source = split_rows(new, args.scale), "frame of categories"
        our_times = measure(source, "gpu_ensembles", model.predict_proba, rows, new)
        measure(source, "lightgbm", peer.predict_proba, rows, new, our_times)


def from_arrays(X, y, new, dtypes, args):
    """The categories' codes stand as plain numbers, and every model is fitted again on them."""

    def as_array(frame):
        codes = {name: frame[name].astype(dtype).cat.codes for name, dtype in dtypes.items()}
        return np.ascontiguousarray(frame.assign(**codes), np.float32)

    X, new = as_array(X), as_array(new)
    rows = split_rows(new, args.scale)
    our_times = measure("array", "gpu_ensembles", ours(X, y).predict_proba, rows, new)
    for name in args.peers:
        measure("array", name, fit_peer(name, X, y).predict_proba, rows, new, our_times)


def from_onnx(model, new, scale):
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        ge.to_onnx(model, path := str(Path(folder) / "model.onnx"))
        session = onnxruntime.InferenceSession(path)
    batch = {
        each["input"]: new[each["name"]].to_numpy(object if "categories" in each else np.float64)
        for each in json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    }
    by_input = (split_rows(cells, scale) for cells in batch.values())
    rows = [dict(zip(batch, cells, strict=True)) for cells in zip(*by_input, strict=True)]

    def predict(inputs):
        return session.run(["probabilities"], inputs)[0]

    measure("ONNX Runtime", "gpu_ensembles", predict, rows, batch)


def run(args):
    X, y, new = load_table(args.csv, args.scale)
    dtypes = {
        name: pd.CategoricalDtype(pd.concat([X[name], new[name]]).unique())
        for name in X.select_dtypes(exclude="number")
    }
    model = ours(X, y)
    show(f"{len(X):,} training rows; {X.shape[1]} columns, {len(dtypes)} of them strings")
    show(f"the pool: {'; '.join(model.composition_)}")
    if "frame" in args.only:
        from_frames(model, X, y, new, dtypes, args)
    if "array" in args.only:
        from_arrays(X, y, new, dtypes, args)
    if "onnx" in args.only:
        from_onnx(model, new, args.scale)
    if "shap" in args.only:
        rows = new[: scaled(EXPLAINED_ROWS, args.scale)]
        seconds, _ = timed_once(partial(model.shap_values, rows))
        report(f"SHAP values of {len(rows):,} rows", "gpu_ensembles", seconds, note="target 10 s")
