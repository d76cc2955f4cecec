"""The audit of short texts beside TF-IDF, 5-fold logistic regression and cleanlab."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from benchmarks.harness import add_only, memory_added, report, timed_once
from benchmarks.tables import flip_labels
from gpu_ensembles import audit_labels

NOISE = 0.2
N_WORDS, N_TOPIC_WORDS, TOPIC_FRACTION = 50_000, 300, 0.25
WARM_UP_ROWS = 300


def zipf(n_items):
    chances = 1 / np.arange(3, n_items + 3)
    return chances / chances.sum()


def make_texts(n_rows, n_classes):
    """Texts of 8 to 24 made-up words by Zipf's law. A quarter come from the class's own list."""
    rng = np.random.default_rng(0)
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    sizes = 1 + (np.log(np.arange(N_WORDS) + 1) / 3).astype(int)
    words = np.array(["".join(rng.choice(syllables, size)) for size in sizes], object)
    topics = rng.integers(100, N_WORDS // 5, (n_classes, N_TOPIC_WORDS))
    y, lengths = rng.integers(n_classes, size=n_rows), rng.integers(8, 25, n_rows)
    n_drawn = lengths.sum()
    own = topics[y.repeat(lengths), rng.choice(N_TOPIC_WORDS, n_drawn, p=zipf(N_TOPIC_WORDS))]
    common = rng.choice(N_WORDS, n_drawn, p=zipf(N_WORDS))
    drawn = words[np.where(rng.random(n_drawn) < TOPIC_FRACTION, own, common)]
    return pd.DataFrame({"text": map(" ".join, np.split(drawn, lengths.cumsum()[:-1]))}), y


def make_sparse(n_rows, n_columns=1_000_000, n_stored=50):
    """Four classes. A tenth of a row's values lie in columns of its class."""
    rng = np.random.default_rng(0)
    y, shape = rng.integers(4, size=n_rows), (n_rows, n_stored)
    own = 4 * rng.choice(2000, shape, p=zipf(2000)) + y[:, None]
    columns = np.where(rng.random(shape) < 0.1, own, rng.integers(n_columns, size=shape))
    arrays = (
        rng.random(shape, np.float32).ravel(),
        columns.ravel(),
        np.arange(n_rows + 1) * n_stored,
    )
    return sparse.csr_array(arrays, (n_rows, n_columns)), y


def our_scores(X, y):
    return audit_labels(X, y, device="cpu", verbose=False).table["p_wrong"]


def peer_scores(X, y):
    from cleanlab.rank import get_label_quality_scores

    features = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit_transform(
        X.text
    )
    probabilities = cross_val_predict(LogisticRegression(), features, y, method="predict_proba")
    return -get_label_quality_scores(y, probabilities)


def measure(work, name, find, X, y, ours=None):
    given = flip_labels(y, NOISE)
    added, (seconds, scores) = memory_added(partial(timed_once, partial(find, X, given)))
    note = f"average precision {average_precision_score(given != y, scores):.1%}, {added:,.0f} MiB"
    report(work, name, seconds, None, ours, note)
    return seconds


def add_arguments(parser):
    add_only(parser, ["ours", "peer", "sparse"], ["ours", "peer"])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000])
    parser.add_argument("--classes", type=int, nargs="+", default=[4, 77])


def run(args):
    our_scores(*make_texts(WARM_UP_ROWS, 4))
    for n_rows in args.rows:
        if "sparse" in args.only:
            work = f"audit {n_rows:,} x 1,000,000 sparse"
            measure(work, "gpu_ensembles", our_scores, *make_sparse(n_rows))
        for n_classes in args.classes if {"ours", "peer"} & set(args.only) else ():
            work, ours = f"audit {n_rows:,} texts, {n_classes} classes", None
            table = make_texts(n_rows, n_classes)
            if "ours" in args.only:
                ours = measure(work, "gpu_ensembles", our_scores, *table)
            if "peer" in args.only:
                measure(work, "TF-IDF, cleanlab", peer_scores, *table, ours)
