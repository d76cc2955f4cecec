"""The largest inputs that are accepted."""

from contextlib import suppress
from functools import cache
from pathlib import Path

# Row numbers are 32-bit integers.
MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 1_000_000
MAX_CLASSES = 4096
# Per column. Codes are exact in float32 up to 2**24.
MAX_CATEGORIES = 1_000_000
MAX_MEMBERS = 100_000
MAX_MODEL_BYTES = 10**12
# A model file's `model.json`, which holds names and labels. Parsed, it takes many times as much.
MAX_DESCRIPTION_BYTES = 10**9
# A container's memory limit is in one of these files, by the version of Linux's control groups.
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def max_unpacked_bytes() -> int:
    """A quarter of the memory, because a table that is read takes several times its file's size."""
    import psutil  # imported late to keep --help fast

    sizes = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(file).read_text()))
    return min(sizes) // 4
