"""The native SVM solver: sequential minimal optimisation, for many problems at a time.

It climbs the dual objective, whose gradient for row t is g_t = y_t - sum_u b_u K(t, u). Each
iteration raises b_i and lowers b_j by (g_i - g_j) / (2 - 2 K(i, j)), within their bounds. Row i has
the largest gradient that can rise, and j maximises (g_i - g_j)^2 / (1 - K(i, j)): the second-order
rule of Fan, Chen and Lin (2005) that libsvm uses.

Kernel values come from the squared distances as they are needed, so one matrix serves every C and
gamma. smo.cu is the same algorithm with a block of threads for each problem.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import WARP, Gpu
from gpu_ensembles.device.kernels import at, compiled, inlined, signed
from gpu_ensembles.learners.svm.problems import (
    MAX_ITERATIONS,
    ORIGIN,
    OUT,
    SIZE,
    START,
    STRIDE,
    TOLERANCE,
    Problems,
    Solution,
)
from gpu_ensembles.learners.svm.rbf import f32, shifted_kernel

# Which ways a coefficient is free to move.
CAN_RISE, CAN_FALL = 1, 2
# Stands in for the curvature between rows that coincide.
MIN_CURVATURE = f32(1e-12)
NO_RANK = np.int32(-(2**31))
# The kernel values that a CPU thread keeps.
CACHED_CELLS = 2**21
# Rows that cannot move fill up the last vector, since a scalar remainder would slow small problems.
PADDING = 16
SECONDS_PER_CELL = 1e-9
TASK_SECONDS = 0.003
# The largest block then covers a member of the default size in one pass.
ROWS_PER_GPU_THREAD = 5
MAX_BLOCK = 1024


@dataclass(frozen=True)
class SmoSolver:
    device: Device
    reads_distances = True

    def solve(self, problems: Problems) -> Solution:
        device, batch, xp = self.device, problems.batch, self.device.xp
        given = problems.layout, problems.costs, problems.gammas, batch.places, batch.weights
        coefficients = xp.zeros(len(problems.entries) * problems.n_columns)
        results = coefficients, xp.zeros(len(problems)), xp.zeros(len(problems), np.int64)
        arguments = *map(device.put, given), batch.distances, problems.n_columns, *results
        if len(problems) and isinstance(device, Cpu):
            _solve_on_cpu(device, problems.sizes, arguments)
        elif len(problems) and isinstance(device, Gpu):
            _solve_on_gpu(device, problems.sizes, arguments)
        matrix = coefficients.astype(np.float32).reshape(len(problems.entries), problems.n_columns)
        return Solution(to_host(matrix), to_host(results[1]), to_host(results[2]))


def _solve_on_gpu(gpu: Gpu, sizes: np.ndarray, arguments: tuple) -> None:
    n_warps = min(-(-int(sizes.max()) // (ROWS_PER_GPU_THREAD * WARP)), MAX_BLOCK // WARP)
    # Each problem's part of the scratch arrays starts on a cache line.
    offsets = offsets_of(-(-sizes // WARP) * WARP)
    kinds = np.float32, np.float32, np.int32, np.uint8
    scratch = [gpu.xp.empty(int(offsets[-1]), kind) for kind in kinds]
    arguments = *arguments, np.float32(TOLERANCE), gpu.put(offsets), *scratch
    source = Path(__file__).with_suffix(".cu")
    gpu.launch(source, "solve_problems", len(sizes), n_warps * WARP, arguments)


def _solve_on_cpu(cpu: Cpu, sizes: np.ndarray, arguments: tuple) -> None:
    # Short tasks, since how hard a problem is shows only in solving it.
    seconds = np.cumsum(sizes * (sizes + 300.0)) * SECONDS_PER_CELL
    starts = np.flatnonzero(np.diff(seconds // TASK_SECONDS, prepend=-1)).tolist()
    cpu.map(
        lambda span: solve_problems(*span, *arguments, cpu.interrupted),
        list(zip(starts, [*starts[1:], len(sizes)], strict=True)),
        seconds[-1],
    )


@inlined
def _key(value: np.float32, index: int, counts: bool) -> int:
    """An integer that sorts as `value` does. A maximum of integers vectorises; of floats, not."""
    bits = np.float32(value).view(np.int32)
    rank = np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
    return signed(rank if counts else NO_RANK) << 32 | signed(index)


@inlined
def _freedom(coefficient: float, limit: float) -> int:
    """`limit` is C times the row's weight, with the sign of its label."""
    return CAN_RISE * (coefficient < max(limit, 0)) + CAN_FALL * (coefficient > min(limit, 0))


@inlined
def _fill_row(distances: np.ndarray, places: np.ndarray, gamma: float, out: np.ndarray) -> None:
    for t in range(at(len(places))):
        out[t] = distances[places[t]]
    for t in range(at(len(places))):
        out[t] = shifted_kernel(f32(-gamma) * out[t])


@inlined
def _best_partner(
    gradient: np.float32, row: np.ndarray, gradients: np.ndarray, free: np.ndarray
) -> int:
    """The row whose exchange with this one would gain most, or -1 at the optimum."""
    best = signed(NO_RANK) << 32
    for t in range(at(len(gradients))):
        violation = gradient - gradients[t]
        violates = ((free[t] & CAN_FALL) != 0) & (violation > f32(TOLERANCE))
        best = max(best, _key(violation * violation / max(-row[t], MIN_CURVATURE), t, violates))
    return -1 if best >> 32 == NO_RANK else best & 0xFFFFFFFF


@inlined
def _update_gradients(
    step: np.float32,
    rising: np.ndarray,
    falling: np.ndarray,
    gradients: np.ndarray,
    free: np.ndarray,
) -> int:
    """Update the gradients after a step, and return the row with the largest that can rise."""
    best = signed(NO_RANK) << 32
    for t in range(at(len(gradients))):
        gradient = gradients[t] - step * (rising[t] - falling[t])
        gradients[t] = gradient
        best = max(best, _key(gradient, t, (free[t] & CAN_RISE) != 0))
    return best & 0xFFFFFFFF


@compiled
def solve_problems(
    first: int,
    end: int,
    layouts: np.ndarray,
    costs: np.ndarray,
    gammas: np.ndarray,
    all_places: np.ndarray,
    weights: np.ndarray,
    distances: np.ndarray,
    n_columns: int,
    all_coefficients: np.ndarray,
    intercepts: np.ndarray,
    n_iterations: np.ndarray,
    interrupted: np.ndarray,
) -> None:
    for problem in range(first, end):
        layout = layouts[problem]
        n_positive, size = layout[SIZE], layout[SIZE] + layout[SIZE + 1]
        width = -(-size // PADDING) * PADDING
        places, gradients = np.empty(width, np.uint32), np.empty(width, np.float32)
        limits, coefficients, free = np.empty(size), np.empty(size), np.empty(width, np.uint8)
        slots, owners = np.empty(size, np.int32), np.empty(size, np.int32)
        # Loops fill the arrays, since each of NumPy's filled kinds is compiled by itself.
        for t in range(size, width):
            places[t] = gradients[t] = free[t] = 0
        for t in range(size):
            coefficients[t], slots[t], owners[t] = 0, 0, -1
            side = int(t >= n_positive)
            entry = layout[START + side] + t - side * n_positive
            places[t], gradients[t] = all_places[entry], 1 - 2 * side
            limits[t] = gradients[t] * costs[problem] * weights[entry]
            free[t] = _freedom(0.0, limits[t])

        # Kernel rows take the slots in turn. A row is in `slots[t]` while that slot's owner is t.
        n_slots = min(size, max(2, CACHED_CELLS // size))
        cache = np.empty((n_slots, width), np.float32)
        i, iteration, turn = n_positive - 1, 0, 0
        while iteration < layout[MAX_ITERATIONS] and not interrupted[0]:
            j = i
            for is_partner in range(2):
                if is_partner:
                    j = _best_partner(gradients[i], cache[slots[i]], gradients, free)
                if j >= 0 and owners[slots[j]] != j:
                    turn = (turn + (is_partner and turn == slots[i])) % n_slots
                    start = layout[ORIGIN] + signed(places[j]) * layout[STRIDE]
                    _fill_row(distances[start:], places, gammas[problem], cache[turn])
                    slots[j], owners[turn], turn = turn, j, (turn + 1) % n_slots
            if j < 0:
                break
            rising, falling = cache[slots[i]], cache[slots[j]]
            top, bottom = max(limits[i], 0), min(limits[j], 0)
            rise, fall = top - coefficients[i], coefficients[j] - bottom
            step = min(
                rise, fall, (gradients[i] - gradients[j]) / max(-rising[j], MIN_CURVATURE) / 2
            )
            coefficients[i] = top if step == rise else coefficients[i] + step
            coefficients[j] = bottom if step == fall else coefficients[j] - step
            free[i] = _freedom(coefficients[i], limits[i])
            free[j] = _freedom(coefficients[j], limits[j])
            i = _update_gradients(f32(step), rising, falling, gradients, free)
            iteration += 1

        lowest = np.inf
        for t in range(size):
            side = int(t >= n_positive)
            place = layout[OUT + side] + (t - side * n_positive) * n_columns
            all_coefficients[place] = coefficients[t]
            if free[t] & CAN_FALL:
                lowest = min(lowest, gradients[t])
        intercepts[problem], n_iterations[problem] = (gradients[i] + lowest) / 2, iteration
