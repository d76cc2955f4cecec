"""How time and memory grow with ten times the rows, the columns or the classes (Linux)."""

import ctypes
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import gpu_ensembles as ge
from benchmarks.harness import (
    ROOT,
    add_only,
    add_scale,
    in_new_process,
    memory_added,
    print_table,
    timed_once,
)
from benchmarks.tables import clusters

PLAIN = {"noise": 0, "n_chains": 1, "early_stopping": False}
# Each method, and its usual number of rows.
METHODS = {
    "forest": (lambda X, y, **o: ge.SubsampledForestClassifier(**o).fit(X, y), 20_000),
    "vote_boosting": (lambda X, y, **o: ge.VoteBoostingClassifier(shape=2, **o).fit(X, y), 10_000),
    "gradient_boosting": (
        lambda X, y, **o: ge.GradientBoostingClassifier(100, **PLAIN, **o).fit(X, y),
        100_000,
    ),
    "svm": (lambda X, y, **o: ge.SVMEnsembleClassifier(100, **o).fit(X, y), 1_000),
    "audit": (lambda X, y, **o: ge.audit_labels(X, y, **o), 10_000),
    "robust": (lambda X, y, **o: ge.RobustClassifier(**o).fit(X, y), 10_000),
}
N_COLUMNS, N_CLASSES = 20, 3
GROWTHS = {"rows": (10, 1, 1), "columns": (1, 10, 1), "classes": (1, 1, 10)}
WARM_UP_ROWS = 300
HUGE_SHAPE = (10_000_000, 28)
MAX_TABLES_IN_MEMORY = 4


def measure(method, device, n_rows, n_columns, n_classes):
    """The seconds of a fit, and the MiB of host memory that it adds at its peak."""
    fit = partial(METHODS[method][0], device=device, random_state=0, verbose=False)
    small = clusters(min(n_rows, WARM_UP_ROWS), 0, N_COLUMNS, N_CLASSES)
    fit(small.X, small.y)
    table = clusters(n_rows, 0, n_columns, n_classes)
    # Otherwise the fit would reuse freed memory unseen.
    ctypes.CDLL(None).malloc_trim(0)
    mib, (seconds, _) = memory_added(partial(timed_once, partial(fit, table.X, table.y)))
    return seconds, mib


def growth(method, device, scale):
    """The cells of one row of the table."""
    usual = (int(METHODS[method][1] * scale), N_COLUMNS, N_CLASSES)

    def measure_at(factors):
        shape = [size * factor for size, factor in zip(usual, factors, strict=True)]
        seconds, mib = in_new_process(measure, method, device, *shape)
        print(f"{method:14} {shape!s:20} {seconds:8.3g} s {mib:7.0f} MiB", flush=True)
        # Less than this is lost in the allocator's slack.
        return seconds, max(mib, 1)

    seconds, mib = measure_at((1, 1, 1))
    grown = [f"{s / seconds:.1f}x, {m / mib:.1f}x" for s, m in map(measure_at, GROWTHS.values())]
    shape = " x ".join(f"{size:,}" for size in usual)
    return method, shape, f"{seconds:.3g} s, {mib:.0f} MiB", *grown


def write_parquet(path, n_rows, n_columns):
    table = clusters(n_rows, 0, n_columns)
    columns = {f"x{index}": column for index, column in enumerate(table.X.T)}
    pq.write_table(pa.table(columns | {"label": table.y}), path)


def ten_million(file, device, scale):
    """The whole `audit` command on a Parquet file, which is written first unless it exists."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(file or f"{folder}/table.parquet")
        if not path.exists():
            # A child's peak starts from its parent's, so this process must stay small.
            in_new_process(write_parquet, path, int(HUGE_SHAPE[0] * scale), HUGE_SHAPE[1])
        command = [sys.executable, "-m", "gpu_ensembles", "audit", str(path), "--target", "label"]
        command += ["--out", f"{folder}/review.parquet", "--device", device]
        start = time.perf_counter()
        child = os.posix_spawn(sys.executable, command, os.environ | {"PYTHONPATH": str(ROOT)})
        _, status, usage = os.wait4(child, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"The audit ended with status {os.waitstatus_to_exitcode(status)}.")
        metadata = pq.read_metadata(path)
    n_rows, n_columns = metadata.num_rows, metadata.num_columns - 1
    peak, size = usage.ru_maxrss / 1024, 4 * n_rows * n_columns / 2**20
    print(
        f"audit of {n_rows:,} x {n_columns}: {seconds:.0f} s, peak {peak:,.0f} MiB, "
        f"{peak / size:.2f} times the float32 table (target: at most {MAX_TABLES_IN_MEMORY})"
    )


def add_arguments(parser):
    add_only(parser, [*METHODS, "ten_million"], METHODS)
    add_scale(parser)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--file", help="ten_million's Parquet file; written and kept if absent")


def run(args):
    if rows := [growth(name, args.device, args.scale) for name in args.only if name in METHODS]:
        print("\nThe growth of the time, and of the memory that a fit adds at its peak:\n")
        header = ("method", "rows x columns x classes", "usual")
        print_table((*header, *(f"10x {name}" for name in GROWTHS)), rows)
    if "ten_million" in args.only:
        ten_million(args.file, args.device, args.scale)
