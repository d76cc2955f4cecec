// Sequential minimal optimisation with one block for each binary problem; smo.py describes it.
// Row t belongs to thread t % blockDim.x, which alone writes its gradient and kernel value.
// Arrays that threads read from each other are not __restrict__, which lets loads cross barriers.

// The columns of a layout, as in problems.py.
constexpr int START = 0, SIZE = 2, OUT = 4, ORIGIN = 6, STRIDE = 7, MAX_ITERATIONS = 8;
constexpr int N_FIELDS = 9;
constexpr int CAN_RISE = 1, CAN_FALL = 2;
constexpr float MIN_CURVATURE = 1e-12f;
// The same as ROWS_PER_GPU_THREAD in smo.py.
constexpr int ROWS_AT_ONCE = 5;
constexpr u64 NO_KEY = ~0ull;

// The least key has the largest value and, among equal values, the largest index.
__device__ __forceinline__ u64 key_of(float value, int index) {
    const u32 bits = __float_as_uint(value);
    return ~((u64)(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | (u32)index);
}

__device__ __forceinline__ int index_of(u64 key) { return (int)(u32)~key; }

// A barrier. Calls in a row must take different `slots`, which a slow warp may still be reading.
__device__ __forceinline__ u64 block_min(u64 key, u64* slots) {
    key = warp_min(key);
    if (lane_index() == 0) slots[threadIdx.x / WARP] = key;
    __syncthreads();
    if (blockDim.x == WARP) return key;
    return warp_min(lane_index() < (int)blockDim.x / WARP ? slots[lane_index()] : NO_KEY);
}

__device__ __forceinline__ u8 freedom(double coefficient, double limit) {
    return CAN_RISE * (coefficient < fmax(limit, 0.0)) +
           CAN_FALL * (coefficient > fmin(limit, 0.0));
}

extern "C" __global__ void __launch_bounds__(1024) solve_problems(
    const i64* __restrict__ layouts, const double* __restrict__ costs,
    const double* __restrict__ gammas, const int* __restrict__ all_places,
    const float* __restrict__ weights, const float* __restrict__ all_distances, i64 n_columns,
    double* coefficients, double* __restrict__ intercepts, i64* __restrict__ n_iterations,
    float tolerance, const i64* __restrict__ scratch_offsets, float* gradients, float* rising,
    int* places, u8* is_free) {
    __shared__ u64 steepest_slots[WARP], partner_slots[WARP];
    __shared__ float shared_step;
    const i64 problem = blockIdx.x, scratch = scratch_offsets[problem];
    const i64* layout = layouts + problem * N_FIELDS;
    const int n_positive = layout[SIZE], size = n_positive + layout[SIZE + 1];
    const int me = threadIdx.x, n_threads = blockDim.x;
    const float* distances = all_distances + layout[ORIGIN];
    const i64 stride = layout[STRIDE], max_iterations = layout[MAX_ITERATIONS];
    const float factor = (float)-gammas[problem];
    const double cost = costs[problem];
    gradients += scratch, rising += scratch, places += scratch, is_free += scratch;

    auto place_in = [=](int field, int t, i64 step) {
        const int side = t >= n_positive;
        return layout[field + side] + (t - side * n_positive) * step;
    };
    auto row_from = [=](int t) { return distances + places[t] * stride; };
    auto limit_of = [=](int t) {
        return (t < n_positive ? cost : -cost) * weights[place_in(START, t, 1)];
    };
    // An iteration's time is the latency of reading two rows of distances. So a thread starts all
    // its loads before it uses any; the compiler will not move them past the stores by itself.
    auto visit_rows = [=](const float* row, auto visit) {
        for (int first = me; first < size; first += ROWS_AT_ONCE * n_threads) {
            float squares[ROWS_AT_ONCE], own_gradients[ROWS_AT_ONCE];
            int freedoms[ROWS_AT_ONCE];
#pragma unroll
            for (int k = 0; k < ROWS_AT_ONCE; ++k) {
                const int t = first + k * n_threads < size ? first + k * n_threads : first;
                squares[k] = __ldg(&row[places[t]]), own_gradients[k] = gradients[t];
                freedoms[k] = is_free[t];
            }
#pragma unroll
            for (int k = 0; k < ROWS_AT_ONCE; ++k) {
                const int t = first + k * n_threads;
                if (t < size) visit(t, shifted_kernel(factor * squares[k]), own_gradients[k], freedoms[k]);
            }
        }
    };

    for (int t = me; t < size; t += n_threads) {
        places[t] = all_places[place_in(START, t, 1)];
        gradients[t] = t < n_positive ? 1.0f : -1.0f;
        is_free[t] = freedom(0.0, limit_of(t));
    }
    __syncthreads();

    int i = n_positive - 1;
    i64 iteration = 0;
    for (; iteration < max_iterations; ++iteration) {
        const float gradient = gradients[i];
        const float* row = row_from(i);
        u64 best = NO_KEY;
        visit_rows(row, [&](int t, float kernel, float own_gradient, int own_freedom) {
            const float violation = gradient - own_gradient;
            rising[t] = kernel;
            if ((own_freedom & CAN_FALL) && violation > tolerance) {
                best = min(best, key_of(__fdividef(violation * violation, fmaxf(-kernel, MIN_CURVATURE)), t));
            }
        });
        best = block_min(best, partner_slots);
        if (best == NO_KEY) break;

        const int j = index_of(best);
        row = row_from(j);
        // One thread takes the step, which is all the float64 that an iteration has. On a T4 the
        // warps of a block would queue for the two units that can do it.
        if (me == 0) {
            double* const at_i = coefficients + place_in(OUT, i, n_columns);
            double* const at_j = coefficients + place_in(OUT, j, n_columns);
            const double limit_i = limit_of(i), limit_j = limit_of(j), old_i = *at_i, old_j = *at_j;
            const double top = fmax(limit_i, 0.0), bottom = fmin(limit_j, 0.0);
            const double rise = top - old_i, fall = old_j - bottom;
            const float ideal = (gradient - gradients[j]) / fmaxf(-rising[j], MIN_CURVATURE) / 2;
            const double step = fmin(fmin(rise, fall), (double)ideal);
            const double new_i = step == rise ? top : old_i + step;
            const double new_j = step == fall ? bottom : old_j - step;
            *at_i = new_i, is_free[i] = freedom(new_i, limit_i);
            *at_j = new_j, is_free[j] = freedom(new_j, limit_j);
            shared_step = (float)step;
        }
        __syncthreads();

        const float short_step = shared_step;
        best = NO_KEY;
        visit_rows(row, [&](int t, float falling, float own_gradient, int own_freedom) {
            const float moved = own_gradient - short_step * (rising[t] - falling);
            gradients[t] = moved;
            if (own_freedom & CAN_RISE) best = min(best, key_of(moved, t));
        });
        i = index_of(block_min(best, steepest_slots));
    }

    __syncthreads();
    u64 lowest = NO_KEY;
    for (int t = me; t < size; t += n_threads) {
        if (is_free[t] & CAN_FALL) lowest = min(lowest, key_of(-gradients[t], t));
    }
    lowest = block_min(lowest, partner_slots);
    if (me == 0) {
        intercepts[problem] = ((double)gradients[i] + gradients[index_of(lowest)]) / 2;
        n_iterations[problem] = iteration;
    }
}
