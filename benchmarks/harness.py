"""What the benchmarks share: their options, timing, new processes, and the printed lines."""

import multiprocessing
import platform
import re
import subprocess
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from statistics import median

import joblib

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("numba", "scikit-learn", "scikit-learn-intelex", "xgboost", "cleanlab")
MAX_RUNS = 5
WARM_UP_ROWS, WARM_UP_MEMBERS = 500, 20
REPORTED = []


def add_only(parser, choices, default=None):
    parser.add_argument("--only", nargs="+", choices=choices, default=list(default or choices))


def add_scale(parser):
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")


def scaled(size, scale, minimum=2):
    return max(minimum, round(size * scale))


def in_parts(*parts):
    """`add_arguments` and `run` for a benchmark that is a list of functions of `--scale`."""
    by_name = {part.__name__: part for part in parts}

    def add_arguments(parser):
        add_only(parser, by_name)
        add_scale(parser)

    def run(args):
        has_failed = False
        for name in args.only:
            # One failure must not cost the figures of the other parts.
            try:
                by_name[name](args.scale)
            except Exception:
                traceback.print_exc()
                show(f"{name}: FAILED")
                has_failed = True
        return int(has_failed)

    return add_arguments, run


def timed(work, budget=3.0):
    """The median seconds of up to five runs, as many as start within `budget`, and the result."""
    seconds = []
    while not seconds or (len(seconds) < MAX_RUNS and sum(seconds) < budget):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return median(seconds), result


def timed_once(work):
    return timed(work, budget=0)


def warm_up(model, table):
    """Compiles the loops of one of our estimators, by fitting a small copy of it."""
    small = type(model)(**model.get_params(deep=False) | {"n_estimators": WARM_UP_MEMBERS})
    X = table.X[:WARM_UP_ROWS]
    small.fit(X, table.y[:WARM_UP_ROWS]).predict(X)


def compare(work, table, ours, peers, predict=False):
    """Reports the time and error of our fit and then of each peer's, and returns our time."""
    warm_up(ours, table)
    our_fit = our_predict = None
    for name, model in ({"gpu_ensembles": ours} | peers).items():
        seconds, _ = timed(partial(model.fit, table.X, table.y))
        report(work, name, seconds, table.error(model), our_fit)
        our_fit = our_fit or seconds
        if predict:
            seconds, _ = timed(partial(model.predict, table.X_test))
            report(f"  predict {len(table.y_test):,} rows", name, seconds, None, our_predict)
            our_predict = our_predict or seconds
    return our_fit


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_module(module, *arguments):
    """What `python -m module` prints, when it runs on this checkout."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-300:])
    return done.stdout


def memory_mib(key):
    """This process's resident memory on Linux: "VmRSS" is its present size, "VmHWM" its peak."""
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) / 1024


def memory_added(work):
    """The MiB by which `work` raises this process's peak above its present size, and its result."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, result = memory_mib("VmRSS"), work()
    return memory_mib("VmHWM") - before, result


def show(line):
    REPORTED.append(line)
    print(line, flush=True)


def report(work, contender, seconds, error=None, ours=None, note=""):
    """One line. `ours` is our time for the same work, from which the ratio comes."""
    shown_error = "" if error is None else f"error {100 * error:5.2f}%"
    ratio = "" if ours is None else f"{seconds / ours:6.1f}x ours"
    show(f"{work:40} {contender:22} {seconds:9.4g} s  {shown_error:12} {ratio:12} {note}")


def table_row(*cells):
    return f"| {' | '.join(cells)} |"


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(table_row(*cells))


def processor_name():
    """On Linux, `platform` names only the architecture."""
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text() if listing.exists() else "")
    return named[1] if named else platform.processor() or platform.machine()


def describe_machine():
    found = (f"{name} {each.version}" for name in PACKAGES for each in distributions(name=name))
    show(f"{joblib.cpu_count()} cores of {processor_name()}; {', '.join(found)}")
