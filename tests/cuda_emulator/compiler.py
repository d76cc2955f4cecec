"""Compile CUDA source to a shared object with g++, once per distinct input."""

import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent

COMMON_FLAGS = ("-std=gnu++17", "-O2", "-shared", "-fPIC", "-fno-extern-tls-init", f"-I{HERE}")
# Fortified longjmp and shadow stacks both forbid jumping to another stack.
COMMON_FLAGS += ("-U_FORTIFY_SOURCE", "-fcf-protection=none")
KERNEL_FLAGS = (
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fsigned-char",
    "-fno-gnu-unique",
    "-Werror=return-type",
    "-Werror=vla",
    "-fmax-errors=5",
    # Undefined behaviour on which a CPU and a GPU part ways. The scheduler holds the handlers.
    "-fsanitize=bounds-strict,alignment,shift-exponent,signed-integer-overflow",
    "-fsanitize=integer-divide-by-zero,float-cast-overflow",
    "-nodefaultlibs",
    "-Wl,-z,defs,-Bsymbolic",
)
IGNORED_OPTIONS = re.compile(r"--?(fmad=(true|false)|std=c\+\+17|lineinfo)")
KERNEL = re.compile(
    r'extern\s*"C"\s*__global__\s+void\s+(?:__launch_bounds__\s*\(([^{;]*?)\)\s*)?(\w+)\s*\('
)


class CompileException(Exception):
    pass


def scheduler_library():
    code = (HERE / "scheduler.cpp").read_text()
    return _cached(code, lambda path: _gxx(code, *COMMON_FLAGS, "-o", path, "-lrt"))


def module_library(source, options):
    """A library that exports `emu_kernel_NAME`, an `emu::Kernel`, for each kernel."""
    defines = [option for option in options if option.startswith("-D")]
    for option in options:
        if option not in defines and not IGNORED_OPTIONS.fullmatch(option):
            raise CompileException(f"option {option!r} is not emulated")

    def build(path):
        # Preprocessing first drops comments and kernels that an #if leaves out.
        kernels = {name: bounds for bounds, name in KERNEL.findall(_gxx(source, "-E", *defines))}
        # The macros come after the headers, whose own names they might otherwise replace.
        lines = ['#include "builtins.h"', '#include "signature.h"']
        for define in defines:
            name, equals, value = define[2:].partition("=")
            lines.append(f"#define {name} {value if equals else 1}")
        lines += ['#line 1 "kernel.cu"', source]
        lines += [
            f'extern "C" const emu::Kernel emu_kernel_{name} = '
            f"emu::Entry<{name}>::describe({bounds});"
            for name, bounds in kernels.items()
        ]
        libraries = ("-x", "none", scheduler_library(), "-lm", "-lc", "-lgcc")
        _gxx("\n".join(lines), *COMMON_FLAGS, *KERNEL_FLAGS, "-o", path, *libraries)

    return _cached(repr((source, defines)), build)


@functools.cache
def static_shared_bytes(library, kernel):
    """The size of the `__shared__` variables declared in the kernel's own body."""
    symbols = subprocess.run(["readelf", "-sW", library], capture_output=True, text=True).stdout
    pattern = rf"(\w+) +TLS .* _ZZ{len(kernel)}{kernel}E"
    return sum(int(size, 0) for size in re.findall(pattern, symbols))


def _gxx(code, *arguments):
    command = ["g++", "-x", "c++", "-", *arguments]
    result = subprocess.run(command, input=code, capture_output=True, text=True)
    if result.returncode:
        raise CompileException(result.stderr)
    return result.stdout


@functools.cache
def _toolchain_digest():
    files = [*sorted(HERE.glob("*.h")), HERE / "scheduler.cpp", Path(__file__)]
    text = "".join(file.read_text() for file in files) + _gxx("", "--version")
    return hashlib.sha256(text.encode()).hexdigest()


def _cached(key, build):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "gpu-ensembles-emulator"
    path = folder / f"{hashlib.sha256((_toolchain_digest() + key).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        import fcntl  # Not at the top: the package must stay importable on Windows.

        folder.mkdir(parents=True, exist_ok=True)
        # Replacing a library that another worker has loaded would give it two schedulers.
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    build(f"{scratch}/library.so")
                    os.replace(f"{scratch}/library.so", path)
    return str(path)
