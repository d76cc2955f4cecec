"""Run the kernels' tests and the GPU benchmarks on generated data."""

import shutil
import subprocess
import sys

import gpu_ensembles as ge
from benchmarks.gpu import breadth, limits, svm, trees
from benchmarks.harness import REPORTED, ROOT, in_parts, show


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


PARTS = (tests, sanitizer, *trees.PARTS, *svm.PARTS, *limits.PARTS, *breadth.PARTS)
add_arguments, run_parts = in_parts(*PARTS)


def run(args):
    try:
        forest = ge.SubsampledForestClassifier(2, sampling_rate=1, device="cuda")
        forest.fit(*ge.datasets.make_twonorm(20, random_state=0))
    except ge.DeviceError as error:
        return f"There is no GPU to check. {error}"
    import cupy

    status = run_parts(args)
    # The figures are repeated, since the tests and the sanitizer print much between them.
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"\n{card}, CuPy {cupy.__version__}", *REPORTED, sep="\n")
    return status
