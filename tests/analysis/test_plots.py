import io
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats
from sklearn.exceptions import NotFittedError

import gpu_ensembles as ge
from gpu_ensembles import analysis
from gpu_ensembles.datasets import flip_labels, make_twonorm

X, TRUE, POSTERIOR = make_twonorm(200, 5, return_posterior=True, random_state=0)
Y, CHANGED = flip_labels(TRUE, 0.15, random_state=0)
FOREST = ge.SubsampledForestClassifier(21, sampling_rate=0.3, oob_score=True, random_state=0)


@pytest.fixture(scope="module")
def forest():
    return FOREST.fit(X, Y)


@pytest.fixture
def ax():
    """Whatever is drawn here must render, and open no figure of its own."""
    figure = Figure((3, 2), dpi=30)
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), format="raw")
    assert not pyplot.get_fignums()


def test_margins_of_two_models_share_an_ax(forest, ax):
    display = analysis.MarginDisplay.from_estimator(forest, X, TRUE, name="all", ax=ax)
    analysis.MarginDisplay.from_estimator(forest, None, Y, name="out of bag", ax=ax)
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert [text.get_text() for text in ax.get_legend().texts] == ["all", "out of bag"]
    x, y = ax.lines[0].get_data()
    assert y[x < 0][-1] == pytest.approx(1 - forest.score(X, TRUE))


def test_the_histograms_hold_the_accuracy_and_the_error(forest, ax):
    analysis.VoteHistogramDisplay.from_estimator(forest, X, Y, ax=ax)
    areas = [patch.get_data().values.sum() for patch in ax.patches]
    assert areas == pytest.approx([forest.score(X, Y), 1 - forest.score(X, Y)])


def test_posterior_against_votes(forest, ax):
    analysis.PosteriorDisplay.from_estimator(forest, X, POSTERIOR, label=0, ax=ax)
    expected = np.c_[forest.vote_fractions(X)[:, 0], POSTERIOR[:, 0]]
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), expected)
    assert np.corrcoef(*ax.lines[0].get_data())[0, 1] > 0.9
    with pytest.raises(ValueError, match="shape"):
        analysis.PosteriorDisplay.from_estimator(forest, X, POSTERIOR[:, 0])


def test_error_against_size(forest, ax):
    analysis.EnsembleSizeDisplay.from_estimator(forest, X, TRUE, ax=ax)
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([21, 1 - forest.score(X, TRUE)])


def test_error_against_rate(ax):
    display = analysis.SamplingRateDisplay.from_estimator(
        FOREST, X, TRUE, rates=[1.0, 0.1], noise=[0, 0.3], ax=ax
    )
    assert ax.lines[1].get_label() == "30% noise"
    assert ax.lines[1].get_xydata().tolist() == [[r, display.errors[0.3][r]] for r in (0.1, 1)]
    assert display.errors[0.3][0.1] < display.errors[0.3][1.0]


@pytest.mark.parametrize("cleanser", [None, ge.CleansedClassifier(threshold=0.5, n_folds=None)])
def test_flagged_against_injected(cleanser, ax):
    display = analysis.FlaggedNoiseDisplay.from_estimator(cleanser, X, TRUE, noise=[0.2], ax=ax)
    injected, flagged, found = display.shares.loc[0.2]
    assert 0.1 < found <= min(injected, flagged) < 0.3


def test_the_emphasis_drawn_is_the_one_that_boosting_uses(ax):
    model = ge.VoteBoostingClassifier(18, shape=2.5, random_state=0).fit(X, Y)
    analysis.EmphasisDisplay.from_estimator(model, ax=ax)
    drawn = np.interp((18 * model.vote_fractions(X)[:, 1] + 1) / 20, *ax.lines[0].get_data())
    np.testing.assert_allclose(drawn / drawn.sum(), model.row_weights_, rtol=1e-3)


def test_weight_ranks(ax):
    ours = ge.VoteBoostingClassifier(20, shape=2.5, random_state=0).fit(X, Y)
    theirs = ge.AdaBoostClassifier(20, random_state=0).fit(X, Y)
    analysis.WeightRankDisplay.from_estimators(ours, theirs, changed=CHANGED, ax=ax)
    ranks = stats.rankdata([theirs.row_weights_, ours.row_weights_], axis=1).T
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), ranks[CHANGED])


def test_the_simplex_and_an_edge_of_it(ax):
    parts = [(name, FOREST) for name in "abc"]
    pool = ge.HeterogeneousEnsembleClassifier(parts, 12, n_steps=4, random_state=0).fit(X, Y)
    whole = analysis.SimplexDisplay.from_estimator(pool, ax=ax)
    assert (12 * whole.shares[whole.chosen]).tolist() == list(pool.composition_.values())
    beside = ax.figure.add_subplot()
    edge = analysis.SimplexDisplay.from_estimator(pool, parts=["c", "a"], ax=beside)
    only_c = pool.simplex_errors_[pool.simplex_[:, 2] == 12].item()
    assert (len(edge.errors), *beside.lines[0].get_xydata()[-1]) == (5, 1, only_c)
    for names in (["a"], ["a", "a"], ["a", "z"]):
        with pytest.raises(ValueError, match="two or three"):
            analysis.SimplexDisplay.from_estimator(pool, parts=names)


@pytest.mark.parametrize(
    ("n_tables", "cliques"), [(2, ["abcd"]), (8, ["ab", "bc", "cd"]), (4, ["abc", "bcd"]), (30, [])]
)
def test_bars_join_methods_within_the_critical_difference(n_tables, cliques, ax):
    errors = {name: [error] * n_tables for name, error in zip("cadb", [3, 1, 4, 2], strict=True)}
    display = analysis.CriticalDifferenceDisplay.from_errors(errors, ax=ax)
    assert ["".join(clique) for clique in display.cliques] == cliques


def test_without_an_ax_a_figure_opens():
    pyplot.switch_backend("agg")
    display = analysis.EmphasisDisplay().plot()
    assert pyplot.get_fignums() == [display.figure_.number]
    pyplot.close(display.figure_)


def test_a_missing_matplotlib_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="plot extra"):
        analysis.EmphasisDisplay().plot()


def test_the_histogram_splits_rows_by_what_the_model_predicts(ax):
    model = ge.SubsampledForestClassifier(4, max_depth=2, random_state=0).fit(X, Y)
    # As if averaged probabilities overruled the count of votes on every row.
    model.predict = lambda rows: model.vote_fractions(rows).argmin(axis=1)
    display = analysis.VoteHistogramDisplay.from_estimator(model, X, Y, ax=ax)
    assert display.is_right.mean() == model.score(X, Y)
    assert (display.fractions == model.vote_fractions(X).min(axis=1)).all()


def test_displays_name_the_model_that_they_need(forest):
    for display in analysis.EmphasisDisplay, analysis.SimplexDisplay:
        with pytest.raises(TypeError, match="not a SubsampledForestClassifier"):
            display.from_estimator(forest)
    with pytest.raises(NotFittedError):
        analysis.EmphasisDisplay.from_estimator(ge.VoteBoostingClassifier())
    with pytest.raises(TypeError, match="fitted VoteBoostingClassifier, not a AdaBoost"):
        analysis.WeightRankDisplay.from_estimators(
            ge.AdaBoostClassifier(), ge.VoteBoostingClassifier()
        )


def test_flagged_noise_takes_one_rate(ax):
    display = analysis.FlaggedNoiseDisplay.from_estimator(None, X, TRUE, noise=0.2, ax=ax)
    assert display.shares.index.tolist() == [0.2]
