"""Very long tables on the GPU, and the floor that the hardware sets."""

from functools import partial

import numpy as np

from benchmarks.gpu.internals import mean_depth, tree_nodes
from benchmarks.gpu.trees import large_table, ours, time_fit
from benchmarks.harness import report, scaled, timed, timed_once
from benchmarks.tables import long_table

# For each level of its tree, a row's entry is read and written, and a sector of its bins is read.
LEVEL_BYTES = 8 + 8 + 32


def assert_same_trees(first, second):
    assert np.array_equal(tree_nodes(first), tree_nodes(second))


def fifty_million(scale):
    import cupy

    n_rows = round(50_000_000 * scale**1.2)
    table, model = long_table(n_rows, scaled(200_000, scale)), ours(scaled(100, scale), 0.1)
    work, seconds = f"fit {n_rows:,} rows, rate 0.1", time_fit(model, table)
    report(work, "gpu_ensembles", seconds, table.error(model), note="target on an H100: 1.5 s")

    pool, n_bytes = cupy.get_default_memory_pool(), max(table.X.nbytes // 2, 2**21)
    capped = ours(model.n_estimators, 0.1)
    pool.free_all_blocks()
    pool.set_limit(size=pool.used_bytes() + n_bytes)
    try:
        seconds, _ = timed_once(partial(capped.fit, table.X, table.y))
    finally:
        pool.set_limit(size=0)
    assert_same_trees(model, capped)
    report(work, f"in {n_bytes / 1e9:.1f} GB of the card", seconds, note="the same trees")


def past_32_bits(scale):
    table = long_table(round(80_000_000 * scale**1.2), 1)
    on_gpu, on_cpu = (ours(2, 0.01, device).fit(table.X, table.y) for device in ("cuda", "cpu"))
    assert_same_trees(on_gpu, on_cpu)
    seconds, predicted = timed_once(partial(on_gpu.predict, table.X))
    assert np.array_equal(predicted[-1000:], on_cpu.predict(table.X[-1000:]))
    report(f"predict {table.X.size:,} cells, 2 trees", "gpu_ensembles", seconds, note="as the CPU")


def bytes_per_second(copy, n_bytes):
    import cupy

    def wait_for_copy():
        copy()
        cupy.cuda.Device().synchronize()

    return n_bytes / timed(wait_for_copy)[0]


def floor(scale):
    """The time that the bytes alone would take, at the rates of plain copies on this machine."""
    import cupy

    table, model = large_table(scale), ours(scaled(100, scale))
    fit_seconds = time_fit(model, table)
    on_card, other = cupy.empty((2, round(2**30 * scale)), np.uint8)
    on_host = pinned(len(on_card))
    inside = bytes_per_second(partial(cupy.copyto, other, on_card), 2 * len(on_card))
    across = bytes_per_second(partial(on_card.set, on_host), len(on_card))
    note = f"copies: {inside / 1e9:.0f} GB/s on the card, {across / 1e9:.0f} GB/s to it"

    depth, n_visits = mean_depth(model, table.X[:10_000]), len(table.y) * model.n_estimators
    moved = table.X.nbytes + tree_nodes(model).nbytes
    least = moved / across + n_visits * (1 - np.exp(-1)) * depth * LEVEL_BYTES / inside
    report(f"fit, mean depth {depth:.0f}", "floor", least, note=f"ours {fit_seconds:.3g} s; {note}")

    model.predict(table.X_test)
    seconds, _ = timed_once(partial(model.predict, table.X_test))
    least = table.X_test.nbytes / across + n_visits * depth * 8 / inside
    report("predict", "floor", least, note=f"ours {seconds:.3g} s")


def pinned(n_bytes):
    import cupy

    return np.frombuffer(cupy.cuda.alloc_pinned_memory(n_bytes), np.uint8, n_bytes)
