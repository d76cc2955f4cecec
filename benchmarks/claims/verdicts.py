"""What each of the thesis's claims needs of the results in experiments.py, and their plot.

A check takes one number from each table, and asks whether those lie where the claim puts them.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.harness import table_row
from gpu_ensembles.analysis import CriticalDifferenceDisplay, wilcoxon_tests

HIGH_NOISE = 0.3
ALPHA = 0.05
# Errors within this many points match, and a cost that is lower by this factor is far lower.
MATCH_POINTS = 1
FAR_LOWER = 5


def lower(claim, ours, theirs, unit="{:.1%}".format):
    """Holds or fails where Wilcoxon's test finds a difference, and is otherwise not shown."""
    test = wilcoxon_tests({"ours": ours, "theirs": theirs}).iloc[0]
    differences = ours - theirs
    is_lower = stats.rankdata(abs(differences)) @ np.sign(differences) < 0
    verdict = "not shown" if test.p_value >= ALPHA else "holds" if is_lower else "fails"
    figure = f"{unit(ours.mean())} against {unit(theirs.mean())}"
    wins = f"lower on {test.wins:.0f}, higher on {test.loses:.0f}"
    return table_row(claim, verdict, f"{figure}; {wins}; p = {test.p_value:.2g}")


def matches(claim, ours, theirs):
    """Finding no difference would not show a match, so the whole interval must be near enough."""
    low, high = _interval(100 * (ours - theirs))
    verdict = "holds" if high < MATCH_POINTS else "fails" if low > MATCH_POINTS else "not shown"
    figure = f"{ours.mean():.1%} against {theirs.mean():.1%}"
    return table_row(claim, verdict, f"{figure}; the gap is {low:+.1f} to {high:+.1f} points")


def far_cheaper(claim, ours, theirs):
    logs = np.log(theirs / ours)
    low, high = np.exp(_interval(logs))
    verdict = "holds" if low > FAR_LOWER else "fails" if high < FAR_LOWER else "not shown"
    figure = f"{ours.mean():.2f} against {theirs.mean():.2f} CPU seconds"
    return table_row(
        claim, verdict, f"{figure}; {np.exp(logs.mean()):.1f}x ({low:.1f} to {high:.1f})"
    )


def _interval(values):
    return stats.ttest_1samp(values, 0).confidence_interval(1 - ALPHA)


def _by_table(comparison, column, method, noise, transform=np.positive):
    results = comparison.results
    chosen = results[(results["method"] == method) & (results["noise"] == noise)]
    return transform(chosen[column]).groupby(chosen["table"]).mean()


def subsampling(comparison, clean, noisy):
    def gain(errors, kind):
        return errors[f"{kind}, rate 1"] - errors[f"{kind}, rate auto"]

    def points(fraction):
        return f"{100 * fraction:+.1f} points"

    bagged = "bagging, rate auto", "bagging, rate 1"
    yield lower("bagging errs less, noisy", *(noisy[name] for name in bagged))
    margins = (_by_table(comparison, "margin", name, HIGH_NOISE) for name in bagged)
    yield lower("its training margins shrink, noisy", *margins, "{:.2f}".format)
    yield lower("a forest errs less, noisy", noisy["forest, rate auto"], noisy["forest, rate 1"])
    gains = gain(clean, "forest"), gain(noisy, "forest"), gain(noisy, "bagging")
    yield lower("it gains less on clean labels than on noisy", *gains[:2], points)
    yield lower("it gains less than bagging, noisy", *gains[1:], points)


def cleansing(comparison, clean, noisy):
    for when, errors in (("all rates", comparison.errors()), ("clean", clean), ("noisy", noisy)):
        pair = errors["tuned threshold"], errors["majority filter"]
        yield lower(f"it beats majority filtering, {when}", *pair)
    yield lower("it beats no cleaning, noisy", noisy["tuned threshold"], noisy["no cleaning"])


def boosting(comparison, clean, noisy):
    for rival in clean.columns.drop("vote-boosting"):
        yield matches(f"it matches {rival}, clean", clean["vote-boosting"], clean[rival])
        yield lower(f"it beats {rival}, noisy", noisy["vote-boosting"], noisy[rival])
    shapes = (_by_table(comparison, "shape", "vote-boosting", n, np.log) for n in (HIGH_NOISE, 0))
    yield lower("its shape is lower, noisy than clean", *shapes, lambda log: f"{np.exp(log):.2f}")


def svm(comparison, clean, noisy):
    yield matches("POSE matches a tuned SVM", clean["POSE"], clean["tuned SVM"])
    costs = (_by_table(comparison, "cpu_seconds", name, 0) for name in ("POSE", "tuned SVM"))
    yield far_cheaper("at far lower cost", *costs)


def pool(comparison, clean, noisy):
    for part in clean.columns.drop("pool"):
        yield lower(f"the pool beats its {part}", clean["pool"], clean[part])


CHECKS = {each.__name__: each for each in (subsampling, cleansing, boosting, svm, pool)}


def judge(name, comparison):
    """The rows of a Markdown table: the check, its verdict and its figures."""
    highest = comparison.results["noise"].max()
    return list(CHECKS[name](comparison, comparison.errors(0), comparison.errors(highest)))


def draw(comparisons, path):
    n_rows = (len(comparisons) + 1) // 2
    figure = Figure((11, 3.3 * n_rows), layout="constrained")
    for place, (name, comparison) in enumerate(comparisons.items(), 1):
        ax = figure.add_subplot(n_rows, 2, place, title=name)
        if name == "pool":
            CriticalDifferenceDisplay(comparison.friedman_test()).plot(ax)
        elif name == "svm":
            errors = 100 * comparison.errors()
            ax.axline((0, 0), slope=1, color="grey", linewidth=0.5)
            ax.scatter(errors["tuned SVM"], errors["POSE"])
            ax.set(xlabel="Error of the tuned SVM on each table, %", ylabel="Error of POSE, %")
        else:
            errors = 100 * comparison.errors_by_noise()
            ax.plot(100 * errors.index, errors, "o-", label=errors.columns)
            ax.set(xlabel="Wrong training labels, %", ylabel="Mean test error, %")
            ax.legend(fontsize="small")
    figure.savefig(path, dpi=80)
