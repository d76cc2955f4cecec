"""The audit's speed beside cleanlab, and its calibration where the truth is known."""

from functools import partial

import numpy as np
from harness import flip_labels, noisy_table, report, run_rows, timed
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from gpu_ensembles import audit_labels, datasets


def cleanlab_suspicion(table, n_trees=100):
    from cleanlab.rank import get_label_quality_scores

    forest = RandomForestClassifier(n_trees, n_jobs=-1, random_state=0)
    probabilities = cross_val_predict(forest, table.X, table.y, cv=5, method="predict_proba")
    return -get_label_quality_scores(table.y, probabilities)


def our_suspicion(table, device):
    return audit_labels(table.X, table.y, device=device, verbose=False).table["p_wrong"]


def report_detection(name, table, find, ours=None):
    seconds, suspicion = timed(partial(find, table))
    precision = average_precision_score(table.y != table.y_true, suspicion)
    report(
        f"audit {len(table.y):,} rows",
        name,
        seconds,
        None,
        ours,
        f"average precision {precision:.1%}",
    )
    return seconds


def speed():
    table, ours = noisy_table(100_000, 1), partial(our_suspicion, device="cpu")
    ours(noisy_table(300, 1))
    seconds = report_detection("gpu_ensembles", table, ours)
    report_detection("cleanlab, 5-fold forest", table, cleanlab_suspicion, seconds)


def calibration():
    """Means over ten seeds of 5,000 rows. The calibration error is over ten equal bins."""
    for name in ("twonorm", "threenorm", "ringnorm", "waveform"):
        for rate in (0, 0.2, 0.35):
            rows = []
            for seed in range(10):
                X, y = getattr(datasets, f"make_{name}")(5000, random_state=seed)
                given = flip_labels(y, rate, 100 + seed)
                p_wrong = audit_labels(X, given, device="cpu").table["p_wrong"].to_numpy()
                excess = np.bincount((p_wrong * 10).astype(int).clip(0, 9), p_wrong - (given != y))
                rows.append((np.abs(excess).sum() / len(y), excess.sum() / len(y)))
            error, bias = np.mean(rows, axis=0)
            print(
                f"{name:10} noise {rate:4.0%}: calibration error {error:.3f}, "
                f"rate off by {bias:+.1%}",
                flush=True,
            )


if __name__ == "__main__":
    run_rows([speed, calibration], __doc__)
