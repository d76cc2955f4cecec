"""The calibration of `p_wrong` where the true labels are known, as means over seeds.

The calibration error is the sum, over ten equal bins of `p_wrong`, of |expected - actual wrong
labels|, divided by the number of rows.
"""

from itertools import product

import numpy as np

from benchmarks.harness import add_only
from benchmarks.tables import PROBLEMS, flip_labels, make_problem
from gpu_ensembles import audit_labels

RATES, N_BINS = (0, 0.2, 0.35), 10


def measure(name, n_rows, rate, seed):
    """The calibration error, and the estimated noise rate less the true one."""
    X, y = make_problem(name, n_rows, seed)
    given = flip_labels(y, rate, 100 + seed)
    p_wrong = audit_labels(X, given, device="cpu").table["p_wrong"].to_numpy()
    bins = (p_wrong * N_BINS).astype(int).clip(0, N_BINS - 1)
    excess = np.bincount(bins, p_wrong - (given != y)) / n_rows
    return np.abs(excess).sum(), excess.sum()


def add_arguments(parser):
    add_only(parser, PROBLEMS)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=5)


def run(args):
    for name, rate in product(args.only, RATES):
        results = [measure(name, args.rows, rate, seed) for seed in range(args.seeds)]
        error, bias = np.mean(results, axis=0)
        print(
            f"{name:10} noise {rate:4.0%}: calibration error {error:.3f}, rate off by {bias:+.1%}",
            flush=True,
        )
