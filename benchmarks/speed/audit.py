"""The audit's speed beside cleanlab."""

from functools import partial

from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from benchmarks.harness import add_scale, report, timed
from benchmarks.tables import noisy_table, scaled_rows
from gpu_ensembles import audit_labels


def cleanlab_scores(table, n_trees=100):
    from cleanlab.rank import get_label_quality_scores

    forest = RandomForestClassifier(n_trees, n_jobs=-1, random_state=0)
    probabilities = cross_val_predict(forest, table.X, table.y, cv=5, method="predict_proba")
    return -get_label_quality_scores(table.y, probabilities)


def our_scores(table, device):
    return audit_labels(table.X, table.y, device=device, verbose=False).table["p_wrong"]


def report_detection(name, table, find, ours=None):
    seconds, scores = timed(partial(find, table))
    note = f"average precision {average_precision_score(table.y != table.y_true, scores):.1%}"
    report(f"audit {len(table.y):,} rows", name, seconds, None, ours, note)
    return seconds


add_arguments = add_scale


def run(args):
    table, ours = (
        noisy_table(scaled_rows(100_000, args.scale), 1),
        partial(our_scores, device="cpu"),
    )
    ours(noisy_table(300, 1))
    seconds = report_detection("gpu_ensembles", table, ours)
    report_detection("cleanlab, 5-fold forest", table, cleanlab_scores, seconds)
