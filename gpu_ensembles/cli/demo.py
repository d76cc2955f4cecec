"""Flip labels in a table that ships with scikit-learn, find them, and fit in spite of them."""

import os
import tempfile
import time
from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpu_ensembles.cli.arguments import check_device
from gpu_ensembles.cli.outcome import Outcome, show_stage

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit

NOISE = 0.3
N_TREES = 300
N_REVIEWS = 50
REPORT_NAME = "gpu-ensembles-demo"


def run(args: Namespace) -> Outcome:
    import numpy as np
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split

    from gpu_ensembles import RobustClassifier, SubsampledForestClassifier, audit_labels

    check_device(args.device)
    cancer = load_breast_cancer(as_frame=True)
    names = cancer.target_names
    X, X_test, y, y_test = train_test_split(
        cancer.data, cancer.target.to_numpy(), test_size=0.3, random_state=args.seed
    )
    flipped = np.random.RandomState(args.seed).permutation(len(y)) < NOISE * len(y)
    given = names[np.where(flipped, 1 - y, y)]

    show_stage("Loading the kernels; the first run ever compiles them")
    settings = {"device": args.device, "random_state": args.seed}
    # These two load our code, so that the timed fits need not.
    audit = audit_labels(X, given, **settings)
    forest = SubsampledForestClassifier(N_TREES, **settings).fit(X, given)
    models = {
        "RobustClassifier": RobustClassifier(**settings),
        "SubsampledForestClassifier": forest,
        "scikit-learn's forest": RandomForestClassifier(N_TREES, n_jobs=-1, random_state=args.seed),
    }
    results: dict[str, Any] = {}
    for name, model in models.items():
        start = time.perf_counter()
        model.fit(X, given)
        seconds = time.perf_counter() - start
        results[name] = {"error": 1 - model.score(X_test, names[y_test]), "fit_seconds": seconds}

    flagged, report = audit.table["flagged"].to_numpy(), _unused_path()
    n_flipped, n_flagged, n_found = (int(m.sum()) for m in (flipped, flagged, flipped & flagged))
    low, high = audit.noise_rate_interval
    shown = X.copy()
    shown.insert(0, "flipped by the demo", np.where(flipped, "yes", "no"))
    audit.to_html(report, shown, title=f"Wisconsin breast cancer, with {n_flipped} labels flipped")
    review_line, review = _review_round(audit, dict(zip(X.index, names[y], strict=True)))
    lines = [
        f"Wisconsin breast cancer: {len(y)} training rows, {n_flipped} labels flipped.",
        f"The audit flags {n_flagged} rows, and finds {n_found} of the {n_flipped}. "
        f"It puts the noise at {audit.noise_rate:.1%} (range {low:.1%} to {high:.1%}); "
        f"the truth is {flipped.mean():.1%}.",
        review_line,
        "",
        f"{'':28}{'test error':>10}{'fit time':>11}",
        *(f"{n:28}{r['error']:10.1%}{r['fit_seconds']:9.3f} s" for n, r in results.items()),
        "",
        f"Device: {forest.device_}. Sampling rate chosen: {forest.sampling_rate_}. "
        f"Both forests have {N_TREES} trees.",
        f"Report: {report}",
    ]
    summary = {
        "device": forest.device_,
        "sampling_rate": forest.sampling_rate_,
        "flipped": n_flipped,
        "flagged": n_flagged,
        "found": n_found,
        "noise_rate": audit.noise_rate,
        "noise_rate_interval": audit.noise_rate_interval,
        "review": review,
        "models": results,
        "report": str(report),
    }
    return Outcome(lines, summary)


def _review_round(audit: "LabelAudit", truth: dict[int, str]) -> tuple[str, dict[str, Any]]:
    """One round of review, in words and in figures. The original labels stand in for a person."""
    audit = audit.update({row: truth[row] for row in audit.next_to_review(N_REVIEWS).index})
    low, high = audit.noise_rate_interval
    line = (
        f"A review of the {audit.n_reviewed} rows that it asks for, answered from the original "
        f"labels, finds {audit.n_found} wrong and gives {audit.noise_rate:.1%} "
        f"(95% interval {low:.1%} to {high:.1%})."
    )
    return line, {
        "reviewed": audit.n_reviewed,
        "found_wrong": audit.n_found,
        "noise_rate": audit.noise_rate,
        "noise_rate_interval": audit.noise_rate_interval,
    }


def _unused_path() -> Path:
    """A path for the report that replaces no file, in a temporary folder if this is read-only."""
    folder = Path.cwd() if os.access(".", os.W_OK) else Path(tempfile.mkdtemp())
    paths = (folder / f"{REPORT_NAME}{f'-{k}' * (k > 1)}.html" for k in count(1))
    return next(path for path in paths if not os.path.lexists(path))
