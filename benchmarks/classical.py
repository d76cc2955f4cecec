"""The classical ensembles on the CPU, each beside its peer. Both sides use all the cores."""

from functools import partial

import numpy as np
from harness import Table, flip_labels, noisy_table, report, run_rows, timed
from joblib import Parallel, delayed
from scipy.special import gammaln, softmax
from sklearn import multiclass
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import gpu_ensembles

N_TEST = 20_000


class Loop:
    """A method as one would write it with scikit-learn. Its trees release the GIL."""

    def __init__(self, n_members):
        self.n_members = n_members

    def each(self, function, items):
        return Parallel(-1, prefer="threads")(map(delayed(function), items))

    def fit(self, X, y):
        self.members = self.each(partial(self.member, X, y), range(self.n_members))
        return self

    def probabilities(self, X, member):
        return member.predict_proba(X)

    def predict(self, X):
        return sum(self.each(partial(self.probabilities, X), self.members)).argmax(axis=1)


class PlainSwitching(Loop):
    def member(self, X, y, seed):
        return DecisionTreeClassifier(random_state=seed).fit(X, flip_labels(y, 0.3, seed + 1))


class PlainCommittee(Loop):
    def member(self, X, y, fold):
        rows, _ = list(StratifiedKFold(self.n_members).split(X, y))[fold]
        return DecisionTreeClassifier(random_state=fold).fit(X[rows], y[rows])


class PlainRotation(Loop):
    def fit(self, X, y):
        self.scaler = StandardScaler().fit(X)
        return super().fit(self.scaler.transform(X), y)

    def member(self, X, y, seed):
        rng, (n_rows, n_columns) = np.random.RandomState(seed), X.shape
        drawn, rotation = X[rng.randint(n_rows, size=3 * n_rows // 4)], np.eye(n_columns, dtype="f")
        for group in np.split(rng.permutation(n_columns), range(3, n_columns, 3)):
            rotation[np.ix_(group, group)] = PCA().fit(drawn[:, group]).components_.T
        return rotation, DecisionTreeClassifier(random_state=seed).fit(X @ rotation, y)

    def probabilities(self, X, member):
        return member[1].predict_proba(X @ member[0])

    def predict(self, X):
        return super().predict(self.scaler.transform(X))


class PlainBayes(Loop):
    def member(self, X, y, seed):
        draws = np.bincount(np.random.RandomState(seed).randint(len(y), size=len(y)), None, len(y))
        tree = DecisionTreeClassifier(max_depth=6, max_features=0.5, random_state=seed)
        n_nodes = tree.fit(X, y, draws).tree_.node_count
        counts = np.bincount(2 * tree.apply(X) + y, None, 2 * n_nodes).reshape(-1, 2) + 1
        evidence = gammaln(counts).sum() - gammaln(counts.sum(axis=1)).sum()
        prior = -n_nodes * np.log(2) - n_nodes // 2 * np.log(X.shape[1])
        return tree, counts / counts.sum(axis=1, keepdims=True), evidence + prior

    def predict(self, X):
        weights = softmax([score for *_, score in self.members])
        pairs = zip(weights, self.members, strict=True)
        return sum(w * p[tree.apply(X)] for w, (tree, p, _) in pairs if w > 1e-9).argmax(axis=1)


def ours(name, n_members):
    kind = getattr(gpu_ensembles, name)
    return kind(n_estimators=n_members, device="cpu", random_state=0)


def compare(work, table, model, peers):
    type(model)(n_estimators=20).fit(table.X[:500], table.y[:500]).predict(table.X[:500])
    our_fit = our_predict = None
    for name, each in {"gpu_ensembles": model, **peers}.items():
        fit, _ = timed(partial(each.fit, table.X, table.y), budget=2)
        predict, error = timed(partial(table.error, each), budget=0.5)
        report(work, name, fit, error, our_fit)
        report(f"  predict {N_TEST:,} rows", name, predict, None, our_predict)
        our_fit, our_predict = our_fit or fit, our_predict or predict


def class_switching():
    model, peers = ours("ClassSwitchingClassifier", 100), {"scikit-learn loop": PlainSwitching(100)}
    compare("class switching, 100 trees, 10,000 rows", noisy_table(10_000, N_TEST), model, peers)


def rotation_forest():
    peers = {"scikit-learn loop": PlainRotation(50)}
    try:
        from aeon.classification.sklearn import RotationForestClassifier

        peers["aeon"] = RotationForestClassifier(50, n_jobs=-1, random_state=0)
    except ImportError:
        print("aeon is not installed")
    # With 50 trees, aeon's error is about a point lower than ours.
    model = ours("RotationForestClassifier", 100)
    compare("rotation, 100 trees to 50, 10,000 rows", noisy_table(10_000, N_TEST), model, peers)


def committee():
    model, peers = ours("CommitteeClassifier", 10), {"scikit-learn loop": PlainCommittee(10)}
    compare("committee, 10 folds, 50,000 rows", noisy_table(50_000, N_TEST), model, peers)


def output_codes():
    n_rows, n_classes, n_members = 10_000, 20, 80
    shape = {"n_informative": 14, "n_classes": n_classes, "n_clusters_per_class": 1}
    X, y = make_classification(n_rows + N_TEST, 28, **shape, class_sep=2, random_state=0)
    X = X.astype(np.float32)
    table = Table(X[:n_rows], flip_labels(y[:n_rows], 0.2), y[:n_rows], X[n_rows:], y[n_rows:])
    peer = multiclass.OutputCodeClassifier(
        DecisionTreeClassifier(), code_size=n_members / n_classes, n_jobs=-1, random_state=0
    )
    model = ours("OutputCodeClassifier", n_members)
    compare("80 output codes, 20 classes, 10,000 rows", table, model, {"scikit-learn": peer})


def bayesian_voting():
    model, peers = ours("BayesianVotingClassifier", 100), {"scikit-learn loop": PlainBayes(100)}
    compare("Bayesian voting, 100 trees, 50,000 rows", noisy_table(50_000, N_TEST), model, peers)


if __name__ == "__main__":
    run_rows([class_switching, rotation_forest, committee, output_codes, bayesian_voting], __doc__)
