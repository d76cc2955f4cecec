"""Run the kernels' tests and the GPU benchmarks on generated data."""

import shutil
import subprocess
import sys
import time
from argparse import Namespace

import gpu_ensembles as ge
from benchmarks.gpu import breadth, every_kernel, limits, svm, trees
from benchmarks.harness import REPORTED, ROOT, in_parts, show


def kernels(scale):
    if missed := every_kernel.main():
        raise RuntimeError(missed)
    show("kernels: each one ran")


def tests(scale):
    options = "-q", "-m", "gpu", "--tb=short", "--maxfail=5", "-n", "6"
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=ROOT, check=True)
    show("tests: passed on this GPU")


def sanitizer(scale):
    """Every kernel, on small tables, under NVIDIA's checks of memory, races and barriers."""
    if not shutil.which("compute-sanitizer"):
        print("skipped: compute-sanitizer is not on the PATH")
        return
    program = sys.executable, "-m", "benchmarks.gpu.every_kernel"
    # CuPy's own kernels are not ours to mend, and racecheck warns of its `nonzero`.
    options = "--error-exitcode", "1", "--kernel-name-exclude", "kns=cupy_"
    checks = {
        tool: subprocess.Popen(["compute-sanitizer", "--tool", tool, *options, *program], cwd=ROOT)
        for tool in ("memcheck", "racecheck", "synccheck")
    }
    if failed := [tool for tool, check in checks.items() if check.wait()]:
        raise RuntimeError(f"compute-sanitizer found faults: {failed}")
    show(f"sanitizer: {', '.join(checks)} found nothing")


# In order of value, since time on a GPU may run out: the main speed targets, correctness, the rest.
PARTS = (
    *(trees.forest, limits.fifty_million, trees.vote_boosting, svm.svm, breadth.one_tree_at_a_time),
    *(kernels, trees.profile, tests, sanitizer),
    *(trees.auto_rate, trees.audit, trees.cuml, breadth.other_ensembles, limits.floor),
    *(limits.past_32_bits, svm.large_svm, breadth.inputs, breadth.crossover, breadth.cold_start),
    *(trees.forest_on_cpu, trees.xgboost),
)
add_part_arguments, run_parts = in_parts(*PARTS)


def add_arguments(parser):
    add_part_arguments(parser)
    parser.add_argument("--minutes", type=float, default=8, help="no part starts after this time")


def run_until(deadline, args):
    status = 0
    for n_done, name in enumerate(args.only):
        if time.monotonic() >= deadline:
            show(f"Out of time. For the rest, pass --only {' '.join(args.only[n_done:])}")
            break
        status |= run_parts(Namespace(only=[name], scale=args.scale))
    return status


def run(args):
    deadline = time.monotonic() + 60 * args.minutes
    try:
        forest = ge.SubsampledForestClassifier(2, sampling_rate=1, device="cuda")
        forest.fit(*ge.datasets.make_twonorm(20, random_state=0))
    except ge.DeviceError as error:
        return f"There is no GPU to check. {error}"
    import cupy

    status = run_until(deadline, args)
    # The figures are repeated, since the tests and the sanitizer print much between them.
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"\n{card}, CuPy {cupy.__version__}", *REPORTED, sep="\n")
    return status
