"""The largest inputs that are accepted."""

from contextlib import suppress
from functools import cache
from pathlib import Path

# Row numbers are 32-bit integers.
MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 1_000_000
# Hashed features have 2**20 columns by default. Each takes a few numbers of working memory.
MAX_SPARSE_COLUMNS = 2**24
MAX_CLASSES = 4096
# Categories in one column. Their codes must be exact in float32, which holds up to 2**24.
MAX_CATEGORIES = 1_000_000
MAX_MEMBERS = 100_000
MAX_MODEL_BYTES = 10**12
# The size of a model file's `model.json`, which takes many times as much memory once parsed.
MAX_DESCRIPTION_BYTES = 10**9
# A container's memory limit is in one of these files, by the version of Linux's control groups.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def max_unpacked_bytes() -> int:
    """The limit on an unpacked file: a quarter of the memory, as reading takes several copies."""
    import psutil  # imported late to keep --help fast

    sizes = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(file).read_text()))
    return min(sizes) // 4
