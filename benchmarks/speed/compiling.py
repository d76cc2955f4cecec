"""The first call after installing, which waits for Numba, and the first of a later process."""

import os
import tempfile
from unittest.mock import patch

import gpu_ensembles as ge
from benchmarks.harness import in_new_process, in_parts, report, timed_once
from benchmarks.tables import noisy_table, scaled_rows


def time_first_call(work, n_rows):
    """The time includes the imports of our modules, but not scikit-learn's."""
    table = noisy_table(n_rows, 1)
    if work == "forest":
        return timed_once(lambda: ge.SubsampledForestClassifier().fit(table.X, table.y))[0]
    return timed_once(lambda: ge.audit_labels(table.X, table.y, verbose=False))[0]


def report_first_calls(work, n_rows):
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        for when in ("first ever", "a later process"):
            seconds = in_new_process(time_first_call, work, n_rows)
            report(f"{work}, {n_rows:,} rows, {when}", "gpu_ensembles", seconds)


def forest(scale):
    report_first_calls("forest", scaled_rows(500, scale))


def small_audit(scale):
    report_first_calls("audit", scaled_rows(1000, scale))


def large_audit(scale):
    """Boosted trees join the pool of a table of this size."""
    report_first_calls("audit", scaled_rows(20_000, scale))


add_arguments, run = in_parts(forest, small_audit, large_audit)
