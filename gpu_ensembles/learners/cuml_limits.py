"""What must be checked before cuML is called, because cuML would abort the process."""

from collections.abc import Mapping
from typing import Any

from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.gpu import Gpu

# A fit waits on the host at each level of a tree or step of an SVM, which other fits can fill.
MAX_CONCURRENT_FITS = 4
# A growing tree's histograms take this for each open node, bin and class; with weights, twice this.
HISTOGRAM_CELL_BYTES = 80
# A growing tree's row numbers, labels and weights, with their scratch copies.
TREE_ROW_BYTES = 48


def why_not_this_gpu(device: Device) -> str | None:
    """cuML's threads and cached handles never select a device, so they all use the first."""
    if not isinstance(device, Gpu) or device.index == 0:
        return None
    return (
        f"cuML works only on the first visible GPU, not on {device.name}; choose another card by "
        "setting CUDA_VISIBLE_DEVICES before Python starts"
    )


def forest_bytes(
    settings: Mapping[str, Any], shape: tuple[int, int], n_classes: int, weighted: bool
) -> int:
    """A bound on the GPU memory for fitting a cuML forest with these parameters on a table."""
    n_rows, n_columns = shape
    n_cells = min(settings["n_bins"], n_rows) * n_classes
    node_bytes = (1 + weighted) * HISTOGRAM_CELL_BYTES * n_cells + 4 * n_columns
    tree_bytes = settings["max_batch_size"] * node_bytes + TREE_ROW_BYTES * n_rows
    n_growing = min(settings["n_streams"], settings["n_estimators"])
    # The table is gathered, and then laid out by column.
    return n_growing * tree_bytes + 8 * n_rows * n_columns


def make_room(device: Device, bytes_each: int, max_fits: int) -> int:
    """How many cuML fits can run at once. Raises RMM's MemoryError if there is no room for them.

    A tree's workspace is allocated in an OpenMP loop, where that error cannot be caught.
    """
    import rmm

    # cuML allocates from RMM, which cannot use the blocks that CuPy has cached.
    device.xp.get_default_memory_pool().free_all_blocks()
    n_fits = min(max_fits, MAX_CONCURRENT_FITS, device.batch_size(bytes_each))
    # Only an allocation, released at once, tells what a pool or a limit of RMM's will give.
    rmm.DeviceBuffer(size=int(n_fits * bytes_each))
    return n_fits
