// The twins of leaves.py.

constexpr int RUN_TILES = 8;
constexpr float MAX_STEP = 4.f;

// Only 32-bit atomics are native in shared memory. What overflows goes straight to the total.
__device__ __forceinline__ void add_with_carry(int* partial, i64* total, int amount) {
    if (amount == 0) return;
    const i64 exact = (i64)atomicAdd(partial, amount) + amount;
    if (exact != (int)exact) atomic_add(total, exact - (int)exact);
}

extern "C" __global__ void __launch_bounds__(TILE) sum_by_leaf(
    i64 n_runs, i64 width, i64 n_tiles, const u8* __restrict__ bins, i64 n_columns, i64 n_outputs,
    const Pick*, const int* __restrict__ rules, const int* __restrict__ gradients, u8* leaves, i64* sums) {
    static_assert(TILE == MAX_LEAVES, "a thread also stands for a node and for a leaf");
    __shared__ int tree[MAX_LEAVES], partial[2][MAX_LEAVES];
    const int t = threadIdx.x;
    FOR_EACH_ITEM_AND_CHAIN(run, chain, n_runs, width) {
        const i64 first = run * RUN_TILES, end = min(first + RUN_TILES, n_tiles);
        tree[t] = rules[chain * MAX_LEAVES + t];
        partial[0][t] = partial[1][t] = 0;
        __syncthreads();
        for (i64 tile = first; tile < end; ++tile) {
            const u8* row = bins + tile * n_columns * TILE + t;
            int path = 0;
            for (int bit = 1; bit < MAX_LEAVES; bit *= 2) {
                const int rule = tree[bit + path];
                if (rule == LEAF) break;
                path += row[(i64)(rule >> 8) * TILE] > (rule & 0xff) ? bit : 0;
            }
            leaves[(chain * n_tiles + tile) * TILE + t] = path;
        }
        for (i64 k = 0; k < n_outputs; ++k) {
            i64* totals = sums + (chain * n_outputs + k) * MAX_LEAVES * 2;
            for (i64 tile = chain * n_tiles + first; tile < chain * n_tiles + end; ++tile) {
                const int leaf = leaves[tile * TILE + t];
                const int* pair = gradients + (tile * n_outputs + k) * 2 * TILE + t;
                add_with_carry(&partial[0][leaf], totals + 2 * leaf, pair[0]);
                add_with_carry(&partial[1][leaf], totals + 2 * leaf + 1, pair[TILE]);
            }
            __syncthreads();
            for (int part = 0; part < 2; ++part) {
                if (partial[part][t]) atomic_add(totals + 2 * t + part, partial[part][t]);
                partial[part][t] = 0;
            }
            __syncthreads();
        }
    }
}

extern "C" __global__ void take_newton_steps(
    i64 n_outputs, i64 n_leaves, const float* __restrict__ penalties, float learning_rate,
    i64* __restrict__ sums, float* __restrict__ values) {
    FOR_EACH_CELL(leaf, n_outputs * n_leaves) {
        const float step = (float)-sums[2 * leaf] / ((float)(sums[2 * leaf + 1] + 1) + penalties[L2]);
        values[leaf] = learning_rate * fminf(fmaxf(step, -MAX_STEP), MAX_STEP);
        sums[2 * leaf] = sums[2 * leaf + 1] = 0;
    }
}
