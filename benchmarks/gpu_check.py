"""Run the kernels' tests and the GPU benchmarks on generated data."""

import argparse
import shutil
import subprocess
import sys
import traceback

import gpu_breadth
import gpu_limits
import gpu_svm
import gpu_trees
from harness import REPORTED, ROOT, describe_machine

from gpu_ensembles.device.choice import why_no_gpu


def tests(scale):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-m",
        "gpu",
        "--tb=short",
        "--maxfail=5",
        "-n",
        "6",
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    REPORTED.append("tests: passed on this GPU")


def sanitizer(scale):
    """Every kernel, on small tables, under NVIDIA's checks of memory, races and barriers."""
    if not shutil.which("compute-sanitizer"):
        print("skipped: compute-sanitizer is not on the PATH")
        return
    script = ROOT / "benchmarks" / "gpu_every_kernel.py"
    # CuPy's own kernels are not ours to mend, and racecheck warns of its `nonzero`.
    options = "--error-exitcode", "1", "--kernel-name-exclude", "kns=cupy_"
    checks = {
        tool: subprocess.Popen(
            ["compute-sanitizer", "--tool", tool, *options, sys.executable, script]
        )
        for tool in ("memcheck", "racecheck", "synccheck")
    }
    if failed := [tool for tool, check in checks.items() if check.wait()]:
        raise RuntimeError(f"compute-sanitizer found faults: {failed}")
    REPORTED.append(f"sanitizer: {', '.join(checks)} found nothing")


ROWS = {
    row.__name__: row
    for row in (
        tests,
        sanitizer,
        *gpu_trees.ROWS,
        *gpu_svm.ROWS,
        *gpu_limits.ROWS,
        *gpu_breadth.ROWS,
    )
}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies rows and members")
    arguments = parser.parse_args(argv)
    if obstacle := why_no_gpu(0):
        sys.exit(f"There is no GPU to check: {obstacle}.")
    import cupy

    failed = []
    for name in arguments.only:
        # One failure must not cost the figures of the other rows.
        try:
            ROWS[name](arguments.scale)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"\n{card}, CuPy {cupy.__version__}")
    describe_machine()
    print("\n".join([*REPORTED, *(f"{name}: FAILED" for name in failed)]))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
