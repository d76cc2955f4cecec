"""Tables for the tests of exports, and an exported model's inputs as its documentation has them."""

import json

import numpy as np
import onnxruntime
import pandas as pd
from hypothesis import strategies as st

from gpu_ensembles.data.binning import IS_LOOKUP, SOURCE, TABLE_LENGTH, TABLE_START

EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


def mixed_table(n_rows, n_classes=2, seed=0):
    """Every kind of column, most with missing values, and labels that depend on several."""
    random = np.random.default_rng(seed)
    milliseconds = pd.to_timedelta(random.integers(0, 10**11, n_rows), "ms")
    X = pd.DataFrame(
        {
            "size": random.normal(size=n_rows),
            "income": random.lognormal(0, 3, n_rows),
            "city": random.choice(["Zürich", "東京", "a b", "007"], n_rows),
            "grade": pd.Categorical(random.choice([*"LMH"], n_rows), [*"LMH"], ordered=True),
            "joined": pd.Timestamp("2020-01-01") + milliseconds,
            "waited": random.permutation(milliseconds) // 1000,
        }
    )
    score = X["size"] + (X["city"] == "東京") + 0.3 * random.normal(size=n_rows)
    X = X.mask(random.random(X.shape) < 0.1)
    X = X.assign(visits=random.poisson(3, n_rows), member=random.random(n_rows) < 0.5, constant=1)
    return X, np.array([*"abcdefgh"])[pd.qcut(score + X["member"], n_classes, labels=False)]


def new_rows(n_rows=300):
    """With unseen categories, extreme numbers, and missing values in columns that had none."""
    X = mixed_table(n_rows, seed=1)[0].astype({"visits": float})
    X.loc[::7, "city"], X.loc[::5, "visits"] = "Atlantis", np.nan
    X.loc[:1, "income"], X.loc[2:3, "size"] = [1e300, -1e300], [1e300, -1e300]
    return X


def wide_categories(n_classes, with_pair):
    """Training rows and labels that call for label statistics, and those rows with new ones."""
    random = np.random.default_rng(0)
    shops, levels = random.integers(0, 30, 1800), random.integers(0, 4, 1800)
    effects = random.integers(0, n_classes, (30, 4))
    y = np.where(random.random(1800) < 0.6, effects[shops, levels * with_pair], effects[shops, 0])
    X = pd.DataFrame({"size": random.random(1800), "shop": [f"shop {n}" for n in shops]})
    X.loc[shops == 0, "shop"] = None
    if with_pair:
        X["level"] = np.array([0.1, -0.0, np.nan, 1e300])[levels]
        X.loc[1500::4, "level"] = np.resize([0.0, 1e-40, 1e200, 7], 75)
    X.loc[1500::9, "shop"] = "unseen"
    return X[:1500], y[:1500], X


NUMBERS = st.one_of(st.floats(-1e300, 1e300), st.floats(-3, 3), st.integers(-2, 2), st.none())
TIMES = st.integers(-(10**12), 4 * 10**12) | st.integers(16 * 10**11, 16 * 10**11 + 20) | st.none()
COLUMNS = (
    (NUMBERS, lambda cells: pd.Series(cells, dtype=float)),
    (st.text("aé \0", max_size=2) | st.none(), lambda cells: pd.Series(cells, dtype="category")),
    (TIMES, lambda cells: pd.Series(np.array(cells, "M8[ms]"))),
)


@st.composite
def tables(draw):
    """Training rows, their labels, and those rows followed by new ones."""
    n_rows, n_classes = draw(st.integers(8, 24)), draw(st.integers(2, 4))
    kinds = draw(st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=3))
    size = {"min_size": n_rows + 6, "max_size": n_rows + 6}
    X = pd.DataFrame(
        {f"c{j}": make(draw(st.lists(c, **size))) for j, (c, make) in enumerate(kinds)}
    )
    return X[:n_rows], np.arange(n_rows) % n_classes, X


def on_bin_edges(binner, X):
    """Rows of a numeric matrix in which a value is on a bin edge, or one float to either side."""
    rows = []
    for recipe in binner.recipes[binner.recipes[:, IS_LOOKUP] == 0]:
        edges = binner.tables[recipe[TABLE_START] :][: recipe[TABLE_LENGTH]]
        for values in np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf):
            rows.append(X[np.arange(len(edges)) % len(X)].astype(float))
            rows[-1][:, recipe[SOURCE]] = values
    return np.concatenate(rows)


def embeddings_and_times():
    """Labels that depend on an embedding, and on the hour in a time zone."""
    random = np.random.default_rng(0)
    vectors = random.normal(size=(300, 3))
    times = pd.to_datetime(random.integers(16e8, 17e8, 300), unit="s", utc=True)
    X = pd.DataFrame({"vector": list(vectors), "seen": times.tz_convert("America/New_York")})
    y = (vectors[:, 2] > 0) ^ (X["seen"].dt.hour > 8)
    X["vector"] = [None if row % 9 == 0 else vector for row, vector in enumerate(vectors)]
    return X.assign(single=list(vectors[:, :1]), born=times[::-1].tz_localize(None)), y


def as_doubles(cells, column):
    if (kind := column["kind"]) == "embedding":
        return np.array([[np.nan] * column["width"] if v is None else v for v in cells], float)
    if kind == "datetime":
        cells = pd.to_datetime(cells, utc=True) - EPOCH
    if kind in ("datetime", "duration"):
        cells = cells / pd.Timedelta(1, "s").as_unit("s")
    return cells.to_numpy(float, na_value=np.nan)


def open_onnx(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options)


def onnx_inputs(session, X):
    X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    inputs = {}
    for column in json.loads(session.get_modelmeta().custom_metadata_map["columns"]):
        cells = X[column["name"]]
        if "categories" in column:
            texts = ["(missing)" if pd.isna(cell) else str(cell) for cell in cells]
            inputs[column["input"]] = np.array(texts, object)
        elif column["kind"] == "text":
            texts = np.array(cells.fillna("").tolist(), str)
            inputs[column["input"]] = texts[:, None].view(np.int32)
        else:
            inputs[column["input"]] = as_doubles(cells, column)
    return inputs


def run_onnx(path, X):
    session = open_onnx(path)
    return session.run(["label", "probabilities"], onnx_inputs(session, X))
