"""The benchmarks' inputs: wrong training labels, and true test labels."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import joblib
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.harness import scaled
from gpu_ensembles import datasets

NOISE = 0.18
MIN_ROWS = 200
PROBLEMS = ("twonorm", "threenorm", "ringnorm", "waveform")


@dataclass(frozen=True)
class Table:
    """Training rows with wrong labels, and test rows with true ones."""

    X: np.ndarray
    y: np.ndarray
    y_true: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def error(self, model):
        return float(np.mean(model.predict(self.X_test).ravel() != self.y_test))


def scaled_rows(n_rows, scale):
    return scaled(n_rows, scale, MIN_ROWS)


def flip_labels(y, rate, seed=0):
    """Each label becomes another at random with this probability."""
    return datasets.flip_labels(y, rate, random_state=seed)[0]


def split(X, y, n_rows, noise=NOISE):
    return Table(X[:n_rows], flip_labels(y[:n_rows], noise), y[:n_rows], X[n_rows:], y[n_rows:])


def read_csv(path):
    """The features, and the column `target` as class numbers."""
    X = pd.read_csv(path)
    return X, np.unique(X.pop("target"), return_inverse=True)[1]


def make_problem(name, n_rows, seed):
    return getattr(datasets, f"make_{name}")(n_rows, random_state=seed)


def noisy_table(n_rows, n_test=50_000, n_columns=28, noise=0.2):
    """The table of every timing that names no other."""
    X, y = make_classification(
        n_rows + n_test, n_columns, n_informative=14, n_clusters_per_class=8, random_state=0
    )
    return split(X.astype(np.float32), y, n_rows, noise)


def long_table(n_rows, n_test=200_000, n_columns=28, noise=0.2):
    """Sixteen overlapping clusters, drawn on all cores, for `make_classification` is slow."""
    rng, n_all = np.random.default_rng(0), n_rows + n_test
    centres = rng.choice(np.float32([-0.5, 0.5]), (16, n_columns))
    X, y = np.empty((n_all, n_columns), np.float32), np.empty(n_all, np.int64)

    def draw(first):
        own, rows = np.random.default_rng(first + 1), slice(first, first + 2**18)
        clusters = own.integers(len(centres), size=len(y[rows]))
        own.standard_normal(dtype=np.float32, out=X[rows])
        X[rows] += centres[clusters]
        y[rows] = clusters % 2

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(draw, range(0, n_all, 2**18)))
    given = y[:n_rows] ^ (rng.random(n_rows, np.float32) < noise)
    return Table(X[:n_rows], given, y[:n_rows], X[n_rows:], y[n_rows:])


def draw_clusters(n_rows, n_columns, n_classes=2):
    """Up to three clusters a class in eight dimensions, seen through noisy, correlated columns."""
    rng = np.random.default_rng(1)
    n_clusters = n_classes * (3 if n_classes < 20 else 1)
    centres = rng.normal(0, 1.2 if n_classes < 20 else 2, (n_clusters, 8)).astype(np.float32)
    mixing = rng.normal(0, 8**-0.5, (8, n_columns)).astype(np.float32)
    cluster = rng.integers(n_clusters, size=n_rows)
    X = (centres[cluster] + rng.standard_normal((n_rows, 8), np.float32)) @ mixing
    X += 0.3 * rng.standard_normal(X.shape, np.float32)
    # As in real tables, some columns are skewed and some have few values.
    X[:, 1::4] = np.exp(X[:, 1::4])
    X[:, 3::4] = np.round(2 * X[:, 3::4])
    return X, cluster % n_classes


def clusters(n_rows, n_test, n_columns=20, n_classes=2):
    return split(*draw_clusters(n_rows + n_test, n_columns, n_classes), n_rows)


def images(n_rows, n_test):
    """Ten classes of 28 x 28 bytes: five shaky blots each, inside a blank border."""
    rng = np.random.default_rng(2)
    places = rng.uniform(7, 21, (10, 5, 2))
    y = rng.integers(10, size=n_rows + n_test)
    blots = places[y] + rng.normal(0, 1.5, (len(y), 5, 2))
    profiles = np.exp(-((np.arange(28) - blots[..., None]) ** 2) / 4).astype(np.float32)
    ink = profiles[:, :, 0].transpose(0, 2, 1) @ profiles[:, :, 1]
    ink[ink < 0.15] = 0
    ink[:, [0, 1, -2, -1]] = ink[:, :, [0, 1, -2, -1]] = 0
    return split((255 * ink.clip(0, 1)).astype(np.uint8).reshape(len(y), -1), y, n_rows)


def strings(n_rows, n_test):
    """Four numeric columns, and four of categories whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(3)
    numbers = rng.standard_normal((n_rows + n_test, 4), np.float32)
    frame = pd.DataFrame(numbers).add_prefix("x")
    score = numbers[:, 0] + numbers[:, 1] * numbers[:, 2]
    for name, size in {"city": 5000, "product": 3000, "seller": 2000, "channel": 12}.items():
        probabilities = 1 / np.arange(1, size + 1)
        codes = rng.choice(size, len(frame), p=probabilities / probabilities.sum())
        # Shuffled, so that a category's name says nothing of its frequency.
        frame[name] = np.array([f"{name}-{i}" for i in rng.permutation(size)], object)[codes]
        score = score + rng.normal(0, 0.8, size)[codes]
    return split(frame, (score > np.median(score)).astype(int), n_rows)


def half_missing(n_rows, n_test):
    X, y = draw_clusters(n_rows + n_test, 20)
    X[np.random.default_rng(4).random(X.shape) < 0.5] = np.nan
    return split(X, y, n_rows)


def duplicates(n_rows, n_test):
    """A training row comes 20 times on average, each with its own chance of a wrong label."""
    n_distinct = max(n_rows // 20, 10)
    X, y = draw_clusters(n_distinct + n_test, 20)
    drawn = np.random.default_rng(5).integers(n_distinct, size=n_rows)
    rows = np.concatenate([drawn, np.arange(n_distinct, len(y))])
    return split(X[rows], y[rows], n_rows)
