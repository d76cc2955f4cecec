"""Flip labels in a table that ships with scikit-learn, and fit beside scikit-learn's forest."""

import time
from argparse import ArgumentParser, Namespace
from typing import Any

from gpu_ensembles.cli.outcome import Outcome, show_stage

NOISE = 0.3
N_TREES = 300


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> Outcome:
    import numpy as np
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import train_test_split

    from gpu_ensembles import SubsampledForestClassifier

    X, y = load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=args.seed)
    flipped = np.random.RandomState(args.seed).permutation(len(y)) < NOISE * len(y)
    given = np.where(flipped, 1 - y, y)

    forest = SubsampledForestClassifier(N_TREES, device=args.device, random_state=args.seed)
    peer = RandomForestClassifier(N_TREES, n_jobs=-1, random_state=args.seed)
    show_stage("Loading the kernels; the first run ever compiles them")
    results: dict[str, Any] = {}
    for name, model in (("gpu_ensembles", forest), ("scikit-learn", peer)):
        # The first fit loads code, and is not timed.
        model.fit(X, given)
        start = time.perf_counter()
        model.fit(X, given)
        seconds = time.perf_counter() - start
        results[name] = {"error": 1 - model.score(X_test, y_test), "fit_seconds": seconds}

    lines = [
        f"Wisconsin breast cancer: {len(y)} training rows, {flipped.sum()} labels flipped.",
        f"Device: {forest.device_}. Sampling rate chosen: {forest.sampling_rate_}.",
        "",
        f"{f'{N_TREES} trees':16}{'test error':>10}{'fit time':>11}",
        *(f"{n:16}{r['error']:10.1%}{r['fit_seconds']:9.3f} s" for n, r in results.items()),
    ]
    summary = {"device": forest.device_, "sampling_rate": forest.sampling_rate_, **results}
    return Outcome(lines, summary)
