// The twin of row_sampling.py. A block lists its tile's sampled rows, and then shares out their
// cells, so that no thread idles for a row that was not drawn and the stores are contiguous.

extern "C" __global__ void __launch_bounds__(TILE) sample_rows(
    i64 n_tiles, i64 width, const u8* __restrict__ bins, i64 n_columns, i64 n_outputs,
    const int* __restrict__ gradients, const int* __restrict__ importances, const u64* __restrict__ keys,
    i64 n_wanted, const Pick* __restrict__ picks, i64 n_picks, const int* __restrict__ lanes, i64 n_lanes,
    i64 capacity, u8* __restrict__ cells, int* __restrict__ statistics, i64* totals) {
    __shared__ u8 rows[TILE];
    __shared__ int n_drawn;
    __shared__ i64 first, mu;
    FOR_EACH_ITEM_AND_CHAIN(tile, chain, n_tiles, width) {
        i64* own_totals = totals + chain * N_TOTALS;
        const int* own = importances + task * TILE;
        if (threadIdx.x == 0) {
            n_drawn = 0;
            mu = n_wanted ? own_totals[IMPORTANCE] / n_wanted : 0;
        }
        __syncthreads();
        const u64 uniform = random_bits(keys[chain], tile * TILE + threadIdx.x) >> 40;
        if ((i64)(uniform * (u32)mu >> 24) < own[threadIdx.x]) rows[atomicAdd(&n_drawn, 1)] = threadIdx.x;
        __syncthreads();
        if (threadIdx.x == 0) first = atomic_add(own_totals + N_SAMPLED, n_drawn);
        __syncthreads();
        const int n_rows = (int)max(0ll, min((i64)n_drawn, capacity - first)), n = (int)n_picks;
        const i64 place = chain * capacity + first;

        for (int cell = threadIdx.x; cell < n_rows * n; cell += TILE) {
            const Pick pick = picks[chain * n + cell % n];
            const int bin = bins[(tile * n_columns + pick.column) * TILE + rows[cell / n]];
            cells[place * n + cell] = (bin * pick.multiplier + pick.offset) >> 8;
        }
        for (int cell = threadIdx.x; cell < n_rows * n_lanes; cell += TILE) {
            const int row = rows[cell / (int)n_lanes], lane = cell % (int)n_lanes;
            const int* pairs = gradients + task * n_outputs * 2 * TILE + row;
            int sum = 0;
            for (i64 k = 0; k < n_outputs; ++k) {
                const int target = lanes[chain * n_outputs + k];
                if (lane == 0) sum += pairs[(2 * k + 1) * TILE];
                if (lane == abs(target)) sum += target > 0 ? pairs[2 * k * TILE] : -pairs[2 * k * TILE];
            }
            const float scale = sample_scale(own_totals[IMPORTANCE]);
            const float factor = scale * (float)max(mu, (i64)own[row]) / (float)own[row];
            const float dither = (float)(u16)random_bits(keys[chain], tile * TILE + row) * 0x1p-16f;
            statistics[place * n_lanes + cell] = (int)floorf((float)sum * factor + dither);
        }
        __syncthreads();
    }
}
