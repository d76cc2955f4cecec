"""The classical ensembles on the CPU, each beside its peer. Both sides use all the cores."""

from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.special import gammaln, softmax
from sklearn import multiclass
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import gpu_ensembles as ge
from benchmarks.harness import compare, in_parts, scaled
from benchmarks.tables import flip_labels, noisy_table, scaled_rows, split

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


def sized_table(n_rows, scale):
    return noisy_table(scaled_rows(n_rows, scale), scaled_rows(N_TEST, scale))


def compare_with(peers, kind, n_members, table, **options):
    work = f"{kind.__name__.removesuffix('Classifier')}, {n_members} on {len(table.y):,} rows"
    ours = kind(n_estimators=n_members, device="cpu", random_state=0, **options)
    compare(work, table, ours, peers, predict=True)


def class_switching(scale):
    n_trees = scaled(100, scale)
    peers = {"scikit-learn loop": PlainSwitching(n_trees)}
    compare_with(peers, ge.ClassSwitchingClassifier, n_trees, sized_table(10_000, scale))


def rotation_forest(scale):
    """We grow twice the peers' trees, since with as many aeon's error is about a point lower."""
    n_trees = scaled(50, scale)
    peers = {f"a loop, {n_trees} trees": PlainRotation(n_trees)}
    try:
        from aeon.classification.sklearn import RotationForestClassifier as AeonForest

        peers[f"aeon, {n_trees} trees"] = AeonForest(n_trees, n_jobs=-1, random_state=0)
    except ImportError:
        print("aeon is not installed")
    compare_with(peers, ge.RotationForestClassifier, 2 * n_trees, sized_table(10_000, scale))


def committee(scale):
    peers = {"scikit-learn loop": PlainCommittee(10)}
    compare_with(peers, ge.CommitteeClassifier, 10, sized_table(50_000, scale))


def output_codes(scale):
    n_rows, n_test = scaled_rows(10_000, scale), scaled_rows(N_TEST, scale)
    n_classes, n_members = 20, 80
    shape = {"n_informative": 14, "n_classes": n_classes, "n_clusters_per_class": 1}
    X, y = make_classification(n_rows + n_test, 28, **shape, class_sep=2, random_state=0)
    peer = multiclass.OutputCodeClassifier(
        DecisionTreeClassifier(), code_size=n_members / n_classes, n_jobs=-1, random_state=0
    )
    table = split(X.astype(np.float32), y, n_rows, noise=0.2)
    compare_with({"scikit-learn": peer}, ge.OutputCodeClassifier, n_members, table)


def bayesian_voting(scale):
    n_trees = scaled(100, scale)
    peers = {"scikit-learn loop": PlainBayes(n_trees)}
    table = sized_table(50_000, scale)
    compare_with(peers, ge.BayesianVotingClassifier, n_trees, table, temperature=1)


add_arguments, run = in_parts(
    class_switching, rotation_forest, committee, output_codes, bayesian_voting
)
