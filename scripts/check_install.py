"""Install the package as users do, each way into a fresh venv, and run the demo (Linux, macOS).

The wheel is built from the working tree; the git URL gives the last commit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "gpu_ensembles"
# Settings that would let a run find the checkout, or a cache that another run has filled.
HIDDEN = ("PYTHONPATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
MOUNT_READ_ONLY = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'

Command = list[str | Path]


def run(command: Command, folder: Path, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    require(done.returncode == 0, f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def require(holds: object, failure: str) -> None:
    if not holds:
        sys.exit(f"Failed: {failure}")


def wheel(pip: Command, folder: Path) -> tuple[str, list[str]]:
    """What to give pip, and the files that it must install."""
    files = run(["git", "ls-files", PACKAGE], ROOT).splitlines()
    run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], folder)
    return str(next(folder.glob("*.whl"))), [name for name in files if (ROOT / name).exists()]


def git(pip: Command, folder: Path) -> tuple[str, list[str]]:
    commit = run(["git", "rev-parse", "HEAD"], ROOT).strip()
    files = run(["git", "ls-tree", "-r", "--name-only", commit, PACKAGE], ROOT).splitlines()
    return f"git+{ROOT.as_uri()}@{commit}", files


@contextmanager
def read_only(folder: Path) -> Iterator[tuple[str, Command]]:
    """The means, and a prefix for the commands that must be unable to write in `folder`."""
    if os.geteuid() == 0:
        # Root ignores permissions. The mount is seen only by the command, and ends with it.
        namespace = ["unshare", "--map-root-user", "--mount"]
        yield "a bind mount", [*namespace, "sh", "-c", MOUNT_READ_ONLY, folder]
        return
    run(["chmod", "-R", "a-w", folder], ROOT)
    try:
        yield "permissions", []
    finally:
        run(["chmod", "-R", "u+w", folder], ROOT)


def compiled_files(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb[ci]")}


def check(source: str, folder: Path) -> None:
    venv, home = folder / "venv", folder / "home"
    python, pip = venv / "bin" / "python", [venv / "bin" / "python", "-m", "pip"]
    home.mkdir()
    run([sys.executable, "-m", "venv", venv], folder)
    requirement, files = SOURCES[source](pip, folder)
    run([*pip, "install", "--no-compile", requirement], folder)

    environment = {name: value for name, value in os.environ.items() if name not in HIDDEN}
    environment |= {"HOME": str(home), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    where = [python, "-c", f"import {PACKAGE}; print({PACKAGE}.__path__[0])"]
    installed = Path(run(where, home, environment).strip())
    require(installed.is_relative_to(venv), f"the package was imported from {installed}")
    missing = [name for name in files if not (installed.parent / name).is_file()]
    require(not missing, f"not installed: {', '.join(missing)}")
    n_kernels = sum(name.endswith((".cu", ".cuh")) for name in files)
    require(n_kernels, "no CUDA sources were found to compare")
    print(f"{source}: all {len(files)} files are installed, {n_kernels} of them CUDA", flush=True)

    def demo(title: str, prefix: Command, **settings: str) -> None:
        start, command = time.perf_counter(), [venv / "bin" / "gpu-ensembles", "demo", "--json"]
        json.loads(run([*prefix, *command], home, environment | settings))
        print(f"{source}: demo, {title}: {time.perf_counter() - start:.1f} s", flush=True)

    with read_only(venv) as (means, prefix):
        run([*prefix, "sh", "-c", '! touch "$0/probe"', installed], home)
        demo(f"read-only by {means}, first run", prefix)
        cached = compiled_files(home)
        require(cached, "nothing was cached in the user's home")
        demo(f"read-only by {means}, second run", prefix)
        require(compiled_files(home) == cached, "the second run compiled again")
        homeless = environment | {"HOME": str(venv)}
        run([*prefix, python, "-c", f"from {PACKAGE} import load"], home, homeless)
        print(f"{source}: imports with a read-only home too", flush=True)
    # Naming the cache that is already filled saves compiling once more.
    demo("writable", [], NUMBA_CACHE_DIR=str(next(iter(cached)).parents[1]))


SOURCES = {"wheel": wheel, "git": git}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SOURCES, default=list(SOURCES))
    for source in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            check(source, Path(folder).resolve())
