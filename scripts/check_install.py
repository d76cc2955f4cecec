"""Install the package as users do, each way into a fresh venv, and follow the README.

The wheel is built from the working tree; the clone and the git URL give the last commit. Needs
Linux or macOS.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "gpu_ensembles"
# Settings that would let a run find the checkout or another run's cache, or keep no bytecode.
HIDDEN = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
MOUNT_READ_ONLY = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
# The package, and the oldest release of it, in a requirement such as `dask[array]>=2025.4`.
FLOOR = re.compile(r"([\w-]+)(?:\[.*\])?>=([\d.]+)")
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
README_COMMAND = re.compile(r"^gpu-ensembles .*", re.MULTILINE)
WRITE_TABLE = (
    "from sklearn.datasets import load_wine\n"
    "load_wine(as_frame=True).frame.rename(columns={'target': 'label'}).to_csv('table.csv')"
)
# The tests that lean most on other packages: files, frames, export, clusters and plots.
DEPENDENCY_TESTS = (
    "tests/tables",
    "tests/data/test_column_types.py",
    "tests/data/test_dates_and_embeddings.py",
    "tests/data/test_free_text.py",
    "tests/data/test_sparse.py",
    "tests/persist/test_onnx.py",
    "tests/persist/test_onnx_text.py",
    "tests/persist/test_saved_models.py",
    "tests/persist/test_treelite.py",
    "tests/explain/test_estimators.py",
    "tests/analysis/test_plots.py",
    "tests/dask",
)

Command = list[str | Path]


def run(command: Command, folder: Path, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    require(done.returncode == 0, f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def require(holds: object, failure: str) -> None:
    if not holds:
        sys.exit(f"Failed: {failure}")


def oldest_releases() -> list[str]:
    """A pip constraint for each lower bound in pyproject.toml."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    floors = (FLOOR.match(requirement) for group in groups for requirement in group)
    return sorted({f"{floor[1]}=={floor[2]}" for floor in floors if floor})


def committed_files() -> list[str]:
    return run(["git", "ls-tree", "-r", "--name-only", "HEAD", PACKAGE], ROOT).splitlines()


def clone(pip: Command, folder: Path) -> tuple[str, list[str]]:
    """The URL to give pip, and the files that it must install."""
    run(["git", "clone", ROOT, "clone"], folder)
    return (folder / "clone").as_uri(), committed_files()


def wheel(pip: Command, folder: Path) -> tuple[str, list[str]]:
    files = run(["git", "ls-files", PACKAGE], ROOT).splitlines()
    run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], folder)
    return next(folder.glob("*.whl")).as_uri(), [name for name in files if (ROOT / name).exists()]


def git(pip: Command, folder: Path) -> tuple[str, list[str]]:
    """Older pips want a host in a git URL."""
    commit = run(["git", "rev-parse", "HEAD"], ROOT).strip()
    return (
        f"git+file://localhost{ROOT.as_uri().removeprefix('file://')}@{commit}",
        committed_files(),
    )


@contextmanager
def read_only(folder: Path) -> Iterator[Command]:
    """A prefix for the commands that must be unable to write in `folder`."""
    if os.geteuid() == 0:
        # Root ignores permissions. The mount is seen only by the command, and ends with it.
        namespace = ["unshare", "--map-root-user", "--mount"]
        yield [*namespace, "sh", "-c", MOUNT_READ_ONLY, folder]
        return
    run(["chmod", "-R", "a-w", folder], ROOT)
    try:
        yield []
    finally:
        run(["chmod", "-R", "u+w", folder], ROOT)


def compiled_files(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb[ci]")}


class Installation:
    """A venv in `folder`, and an empty home in which its commands run."""

    def __init__(self, folder: Path, python: str, constraints: list[str]) -> None:
        self.folder, self.venv, self.home = folder, folder / "venv", folder / "home"
        self.python, self.command = self.venv / "bin/python", self.venv / "bin/gpu-ensembles"
        self.pip: Command = [self.python, "-m", "pip"]
        self.environment = {name: value for name, value in os.environ.items() if name not in HIDDEN}
        self.environment |= {"HOME": str(self.home), "PYTHONPYCACHEPREFIX": str(folder / "pyc")}
        self.home.mkdir()
        (folder / "constraints.txt").write_text("\n".join(constraints))
        run([python, "-m", "venv", self.venv], folder)

    def install(self, requirement: str) -> None:
        options = "--no-compile", "--constraint", "constraints.txt"
        run([*self.pip, "install", *options, requirement], self.folder)

    def run(self, *command: str | Path, **settings: str) -> str:
        return run(list(command), self.home, self.environment | settings)


def check_files(site: Installation, files: list[str]) -> None:
    where = f"import {PACKAGE}; print({PACKAGE}.__path__[0])"
    installed = Path(site.run(site.python, "-c", where).strip())
    require(installed.is_relative_to(site.venv), f"the package was imported from {installed}")
    missing = [name for name in files if not (installed.parent / name).is_file()]
    require(not missing, f"not installed: {', '.join(missing)}")
    require(any(name.endswith(".cu") for name in files), "no CUDA sources were found to compare")


def check_read_only(site: Installation) -> None:
    """Compiled code must go to the user's cache, and be found there by the next run."""
    with read_only(site.venv) as prefix:
        site.run(*prefix, "sh", "-c", '! touch "$0/probe"', site.venv)
        demo = *prefix, site.command, "demo", "--json"
        json.loads(site.run(*demo))
        cached = compiled_files(site.home)
        require(cached, "nothing was cached in the user's home")
        json.loads(site.run(*demo))
        require(compiled_files(site.home) == cached, "the second run compiled again")
        site.run(*prefix, site.python, "-c", f"from {PACKAGE} import load", HOME=str(site.venv))
    # Naming the cache that is now filled saves compiling once more.
    site.environment["NUMBA_CACHE_DIR"] = str(next(iter(cached)).parents[1])


def follow_readme(site: Installation) -> None:
    readme = (ROOT / "README.md").read_text("utf-8")
    commands, examples = README_COMMAND.findall(readme), EXAMPLE.findall(readme)
    require(commands and examples, "the README's commands or examples were not found")
    site.run(site.python, "-c", WRITE_TABLE)
    for line in commands:
        site.run(site.command, *shlex.split(line, comments=True)[1:])
    site.run(site.python, "-c", "\n".join(examples))


def run_tests(site: Installation, tests: list[str]) -> str:
    """Away from the checkout, so that the tests import the installed package."""
    shutil.copytree(ROOT / "tests", site.home / "tests")
    shutil.copy(ROOT / "pyproject.toml", site.home)
    options = "-q", "--tb=short", "-m", "not gpu"
    return site.run(site.python, "-m", "pytest", *options, *tests).splitlines()[-1]


def check(source: str, site: Installation, tests: list[str]) -> Iterator[str]:
    """Yields a line for each step that has passed."""
    url, files = SOURCES[source](site.pip, site.folder)
    site.install(url)
    check_files(site, files)
    yield f"all {len(files)} files are installed, on {site.run(site.python, '-V').strip()}"
    if source == "wheel":
        check_read_only(site)
        yield "the demo runs from a read-only venv, and compiles only once"
    # Before any extra is installed, so that none can hide a missing dependency.
    follow_readme(site)
    yield "the README's commands and examples run"
    if tests:
        site.install(f"gpu-ensembles[test] @ {url}")
        yield run_tests(site, tests)
    yield " ".join(site.run(*site.pip, "list", "--format=freeze").split())


SOURCES = {"clone": clone, "wheel": wheel, "git": git}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the venvs")
    parser.add_argument(
        "--oldest", action="store_true", help="pin every dependency to its lower bound"
    )
    parser.add_argument(
        "--tests", nargs="*", help="also run these tests; by default, those that lean on extras"
    )
    args = parser.parse_args()
    constraints = oldest_releases() if args.oldest else []
    tests = [] if args.tests is None else args.tests or list(DEPENDENCY_TESTS)
    for source in args.only:
        with tempfile.TemporaryDirectory() as folder:
            site = Installation(Path(folder).resolve(), args.python, constraints)
            for line in check(source, site, tests):
                print(f"{source}: {line}", flush=True)
