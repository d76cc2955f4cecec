"""What Dask costs: the same work in one process, and on as many one-thread workers as cores."""

import contextlib
import tempfile
from functools import partial

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.metrics import average_precision_score

import gpu_ensembles as ge
from benchmarks.harness import in_parts, memory_mib, report, timed, timed_once
from benchmarks.tables import long_table, noisy_table, scaled_rows

N_PARTITIONS = 10


@contextlib.contextmanager
def workers(**options):
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(n_workers=joblib.cpu_count(), threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        table = noisy_table(2000, 1)
        ge.audit_labels(table.X, table.y, client=client)
        ge.audit_labels(*partitioned(table))
        yield client


def partitioned(table):
    return [da.from_array(each, len(each) // N_PARTITIONS).persist() for each in (table.X, table.y)]


def overhead(scale):
    forest = partial(ge.SubsampledForestClassifier, 100, device="cpu", random_state=0)
    works = {
        "forest, rate 1": forest(sampling_rate=1).fit,
        "forest, rate 0.1": forest(sampling_rate=0.1).fit,
        "audit": partial(ge.audit_labels, device="cpu"),
    }
    with workers() as client:
        for n_rows in (scaled_rows(2000, scale), scaled_rows(500_000, scale)):
            table = noisy_table(n_rows, 1)
            parts = partitioned(table)
            for name, work in works.items():
                title, here = f"{name}, {n_rows:,} rows", timed(partial(work, table.X, table.y))[0]
                report(title, "one process", here)
                seconds, _ = timed(partial(work, table.X, table.y, client=client))
                report(title, "client", seconds, ours=here)
                report(title, "Dask array", timed(partial(work, *parts))[0], ours=here)


def larger_than_a_worker(scale):
    """10,000,000 x 28 in files sorted by label, on workers that each have less than its size."""
    table = long_table(scaled_rows(10_000_000, scale), scaled_rows(200_000, scale))
    order, wrong = np.argsort(table.y, kind="stable"), table.y != table.y_true
    with tempfile.TemporaryDirectory() as folder, workers(memory_limit="1.1GB") as client:
        for number, rows in enumerate(np.array_split(order, 50)):
            frame = pd.DataFrame(table.X[rows]).add_prefix("x").assign(label=table.y[rows])
            frame.to_parquet(f"{folder}/part.{number}.parquet")
        frame = dd.read_parquet(folder)
        X, y = frame.drop(columns="label"), frame["label"]
        forest = ge.SubsampledForestClassifier(100, device="cpu", random_state=0)
        seconds, _ = timed_once(partial(forest.fit, X, y))
        note = f"rate {forest.sampling_rate_}"
        report("forest, rate chosen", "Dask DataFrame", seconds, table.error(forest), note=note)
        seconds, audit = timed_once(partial(ge.audit_labels, X, y, device="cpu"))
        precision = average_precision_score(wrong[order], audit.table["p_wrong"].compute())
        peak = max(client.run(memory_mib, "VmHWM").values())
        note = f"average precision {precision:.1%}; a worker's peak {peak:.0f} MiB"
        report("audit", "Dask DataFrame", seconds, note=note)


add_arguments, run = in_parts(overhead, larger_than_a_worker)
