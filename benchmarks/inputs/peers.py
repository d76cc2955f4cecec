"""Every contender's forest behind one interface, at its fastest fair settings.

Labels are 0, 1, 2 and so on. Libraries are imported on first use, so that a process which is timed
as a whole pays only for its own.
"""

import importlib
import pickle
import time
from pathlib import Path

import numpy as np
import pandas as pd

OURS = "ours"
# Peers whose trees stop short, and our settings that also give small trees.
SHALLOW, OURS_SMALL = (
    ("lightgbm", "xgboost"),
    ("ours, rate 0.2", "ours, depth 12", "ours, rate 0.2, depth 12"),
)
# The `fit` command with no `--method`.
OUR_DEFAULT = "ours, default method"
# The fraction of distinct rows in a bootstrap sample, for peers that draw without replacement.
IN_BAG = 0.632


class Forest:
    """A peer with scikit-learn's interface, which takes categories as codes, saved by pickle."""

    module = "sklearn.ensemble"
    fills_missing = False
    # Whether a large fit spends a notable part of its time before the first tree, as in binning.
    has_fixed_cost = True
    note = ""

    def __init__(self, n_trees, n_threads):
        self.n_trees, self.n_threads = n_trees, n_threads

    @property
    def library(self):
        return importlib.import_module(self.module)

    def fit(self, X, y):
        self.categories, self.means = {}, None
        if isinstance(X, pd.DataFrame):
            names = X.select_dtypes(exclude="number")
            self.categories = {name: pd.Index(X[name].unique()) for name in names}
        if self.fills_missing:
            self.means = np.nanmean(self.encode(X), axis=0).astype(np.float32)
        self.is_category = [name in self.categories for name in X] if self.categories else []
        self.model = self.train(self.encode(X), y)
        return self

    def encode(self, X):
        for name, known in self.categories.items():
            codes, values = pd.factorize(X[name])
            X = X.assign(**{name: (known.get_indexer(values) + 1).astype(np.float32)[codes]})
        return X if self.means is None else np.where(np.isnan(X), self.means, X)

    def train(self, X, y):
        kind = self.library.RandomForestClassifier
        return kind(self.n_trees, n_jobs=self.n_threads, random_state=0).fit(X, y)

    def predict(self, X):
        return self.model.predict(self.encode(X))

    def save(self, path):
        with open(path, "wb") as file:
            pickle.dump(self, file, protocol=5)

    def load(self, path):
        with open(path, "rb") as file:
            return pickle.load(file)


class Ours(Forest):
    module = "gpu_ensembles"
    device, rate, depth, oob_score = "cpu", 1, None, False

    def fit(self, X, y):
        self.model = self.library.SubsampledForestClassifier(
            self.n_trees,
            sampling_rate=self.rate,
            max_depth=self.depth,
            oob_score=self.oob_score,
            device=self.device,
            n_jobs=self.n_threads,
            random_state=0,
            verbose=False,
        ).fit(X, y)
        return self

    def predict(self, X):
        return self.model.predict(X)

    def save(self, path):
        self.library.save(self.model, path)

    def load(self, path):
        return self.library.load(path)


class OursSubsampled(Ours):
    rate = 0.2


class OursShallow(Ours):
    depth = 12


class OursBoth(OursSubsampled, OursShallow):
    pass


class ScikitLearn(Forest):
    has_fixed_cost = False


class Intelex(Forest):
    module = "sklearnex.ensemble"

    @property
    def note(self):
        return "" if hasattr(self.model, "_onedal_estimator") else "fell back to scikit-learn"


class FilledIntelex(Intelex):
    """intelex runs its own code only on a table with no missing cells."""

    fills_missing = True


class YDF(Forest):
    """At full depth, sorting in each node is faster than presorting or discretising.

    Codes are many times faster than its own splits on thousands of categories.
    """

    module = "ydf"
    has_fixed_cost = False

    def train(self, X, y):
        self.library.verbose(0)
        return self.library.RandomForestLearner(
            label="label",
            num_trees=self.n_trees,
            max_depth=-1,
            min_examples=1,
            compute_oob_performances=False,
            sorting_strategy="IN_NODE",
            keep_non_leaf_label_distribution=False,
            num_threads=self.n_threads,
        ).train(X | {"label": y})

    def encode(self, X):
        X = super().encode(X)
        return {"x": X} if isinstance(X, np.ndarray) else {c: X[c].to_numpy() for c in X.columns}

    def predict(self, X):
        probabilities = self.model.predict(self.encode(X), num_threads=self.n_threads)
        return np.array(self.model.label_classes(), int)[likeliest(probabilities)]

    def save(self, path):
        self.model.save(str(path))
        Path(path, "encoding").write_bytes(pickle.dumps((self.categories, self.means)))

    def load(self, path):
        self.library.verbose(0)
        forest = YDF(self.n_trees, self.n_threads)
        forest.model = self.library.load_model(str(path))
        forest.categories, forest.means = pickle.loads(Path(path, "encoding").read_bytes())
        return forest


class LightGBM(Forest):
    """Its pickle holds the text that is its only format."""

    module = "lightgbm"

    def train(self, X, y):
        n_classes = int(y.max()) + 1
        task = {"objective": "multiclass", "num_class": n_classes}
        options = ({"objective": "binary"} if n_classes == 2 else task) | {
            "boosting_type": "rf",
            "num_leaves": 255,
            "min_data_in_leaf": 5,
            "bagging_fraction": IN_BAG,
            "bagging_freq": 1,
            "feature_fraction_bynode": X.shape[1] ** -0.5,
            "num_threads": self.n_threads,
            "verbosity": -1,
        }
        rows = self.library.Dataset(
            X, y, categorical_feature=np.flatnonzero(self.is_category).tolist()
        )
        # Otherwise the fit ends by writing the model as text and parsing it again.
        return self.library.train(options, rows, self.n_trees, keep_training_booster=True)

    def predict(self, X):
        return likeliest(self.model.predict(self.encode(X), num_threads=self.n_threads))


class XGBoost(Forest):
    """Its pickle holds UBJSON, its binary format."""

    module = "xgboost"

    def train(self, X, y):
        return self.library.XGBRFClassifier(
            n_estimators=self.n_trees,
            max_depth=12,
            subsample=IN_BAG,
            colsample_bynode=X.shape[1] ** -0.5,
            feature_types=["c" if is_category else "q" for is_category in self.is_category] or None,
            enable_categorical=True,
            n_jobs=self.n_threads,
        ).fit(X, y)


class CuML(Forest):
    module = "cuml.ensemble"
    fills_missing = True

    def train(self, X, y):
        # Its default depth of 16 costs accuracy on large tables.
        forest = self.library.RandomForestClassifier(n_estimators=self.n_trees, max_depth=40)
        return forest.fit(np.asarray(X, np.float32), y.astype(np.int32))

    def predict(self, X):
        return self.model.predict(np.asarray(self.encode(X), np.float32))


FORESTS = {
    OURS: Ours,
    **dict(zip(OURS_SMALL, (OursSubsampled, OursShallow, OursBoth), strict=True)),
    "scikit-learn": ScikitLearn,
    "intelex": Intelex,
    "intelex-filled": FilledIntelex,
    "ydf": YDF,
    "lightgbm": LightGBM,
    "xgboost": XGBoost,
    "cuml": CuML,
}


def likeliest(probabilities):
    return (
        probabilities.argmax(axis=1)
        if probabilities.ndim == 2
        else (probabilities > 0.5).astype(int)
    )


def cleanlab_audit(forest, X, y, budget, n_folds=5):
    """The rows scored, their scores and flags, and the seconds that skipped folds would take.

    It stops after a fold at whose pace all of them would take longer than `budget` seconds.
    """
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores
    from sklearn.model_selection import StratifiedKFold

    take = X.iloc if isinstance(X, pd.DataFrame) else X
    probabilities, skipped = np.zeros((len(y), y.max() + 1)), 0.0
    for train, test in StratifiedKFold(n_folds, shuffle=True, random_state=0).split(y, y):
        start = time.perf_counter()
        model = forest.fit(take[train], y[train]).model
        probabilities[np.ix_(test, model.classes_)] = model.predict_proba(forest.encode(take[test]))
        seconds = time.perf_counter() - start
        if seconds * n_folds > budget:
            skipped = seconds * (len(y) - probabilities.any(axis=1).sum()) / len(test)
            break
    rows = np.flatnonzero(probabilities.any(axis=1))
    # Starting its pool of processes takes longer than the work.
    flagged = find_label_issues(y[rows], probabilities[rows], n_jobs=1)
    return rows, 1 - get_label_quality_scores(y[rows], probabilities[rows]), flagged, skipped
