// The kernels of splits_gpu.py. The rules are those of splits_cpu.py, but a histogram here is
// [lane, bin, column] and holds plain sums.
//
// A node's rows are a span of its depth's order. Blocks take equal chunks of that order, whatever
// nodes they fall in, so a lopsided tree keeps them all equally busy.

constexpr int CHUNK_ROWS = 512, SEARCH_THREADS = 128, BLOCK = 256, MAX_LANES = 4;
constexpr int LAST_CELL = 0x7fffffff;

// `pick` is negative if the node is not split.
struct alignas(16) GrowingNode {
    int start, end, pick, limit;
};

#define LEVEL_PARAMETERS                                                            \
    i64 n_chains, i64 capacity, i64 n_picks, i64 n_lanes, i64 max_depth, i64 depth, \
        const i64 *__restrict__ totals, GrowingNode *all_nodes
#define N_ROWS_OF(chain) (int)min(totals[(chain) * N_TOTALS + N_SAMPLED], capacity)
#define HISTOGRAM_OF(node) \
    (histograms + ((node) * n_chains + chain) * n_lanes * N_COARSE_BINS * n_picks)

// Whether a node's histogram comes from its rows, and not from its parent's less its sibling's.
__device__ __forceinline__ bool is_built(const GrowingNode* nodes, int node, int depth) {
    if (depth == 0) return true;
    const int side = 1 << (depth - 1), sibling = node ^ side;
    const int own = nodes[node].end - nodes[node].start, other = nodes[sibling].end - nodes[sibling].start;
    return own < other || (own == other && !(node & side));
}

// The parts of nodes that lie in a block's chunk.
struct Pieces {
    int count, node[MAX_LEAVES / 2], start[MAX_LEAVES / 2], end[MAX_LEAVES / 2];

    template <typename Wanted>
    __device__ void list(const GrowingNode* nodes, int depth, int n_rows, int first, Wanted is_wanted) {
        if (threadIdx.x == 0) count = 0;
        __syncthreads();
        if (threadIdx.x < 1 << depth) {
            const int own = (1 << depth) + threadIdx.x;
            const int from = max(first, depth ? nodes[own].start : 0);
            const int to = min(first + CHUNK_ROWS, depth ? nodes[own].end : n_rows);
            if (from < to && is_wanted(own)) {
                const int place = atomicAdd(&count, 1);
                node[place] = own, start[place] = from, end[place] = to;
            }
        }
        __syncthreads();
    }
};

// A warp takes a row, and each lane one of 32 columns. A column has its own bank of shared memory,
// so a warp's atomics never conflict.
extern "C" __global__ void __launch_bounds__(BLOCK) build_histograms(LEVEL_PARAMETERS,
    const int* __restrict__ order, const u8* __restrict__ cells, const int* __restrict__ statistics,
    int* __restrict__ histograms) {
    __shared__ int partial[MAX_LANES * N_COARSE_BINS][WARP];
    __shared__ Pieces pieces;
    const int n_chunks = (capacity + CHUNK_ROWS - 1) / CHUNK_ROWS, rest = blockIdx.x / n_chunks;
    const int chain = rest % (int)n_chains, first = blockIdx.x % n_chunks * CHUNK_ROWS;
    const int lane = lane_index(), warp = threadIdx.x / WARP, pick = rest / (int)n_chains * WARP + lane;
    const int n_rows = N_ROWS_OF(chain), n_sums = n_lanes * N_COARSE_BINS;
    if (first >= n_rows) return;
    const GrowingNode* nodes = all_nodes + chain * MAX_LEAVES;
    for (int sum = warp; sum < n_sums; sum += BLOCK / WARP) partial[sum][lane] = 0;
    pieces.list(nodes, depth, n_rows, first, [=](int node) { return is_built(nodes, node, depth); });

    for (int piece = 0; piece < pieces.count; ++piece) {
        const int end = pick < n_picks ? pieces.end[piece] : 0;
#pragma unroll 4
        for (int i = pieces.start[piece] + warp; i < end; i += BLOCK / WARP) {
            const i64 row = chain * capacity + (depth ? order[chain * capacity + i] : i);
            const int bin = cells[row * n_picks + pick];
#pragma unroll
            for (int k = 0; k < MAX_LANES; ++k) {
                if (k < n_lanes) atomicAdd(&partial[k * N_COARSE_BINS + bin][lane], statistics[row * n_lanes + k]);
            }
        }
        __syncthreads();
        int* histogram = HISTOGRAM_OF(pieces.node[piece]);
        for (int sum = warp; sum < n_sums; sum += BLOCK / WARP) {
            if (partial[sum][lane]) atomicAdd(histogram + sum * n_picks + pick, partial[sum][lane]);
            partial[sum][lane] = 0;
        }
        __syncthreads();
    }
}

// A block takes a node, and a thread a column.
extern "C" __global__ void __launch_bounds__(SEARCH_THREADS) find_gradient_splits(LEVEL_PARAMETERS,
    int* histograms, const Pick* __restrict__ picks, const float* __restrict__ penalties,
    int* __restrict__ rules, float* __restrict__ gains) {
    __shared__ u64 best;
    const int bit = 1 << depth, chain = blockIdx.x / bit, node = bit + blockIdx.x % bit;
    GrowingNode* nodes = all_nodes + chain * MAX_LEAVES;
    const int start = depth ? nodes[node].start : 0, end = depth ? nodes[node].end : N_ROWS_OF(chain);
    const float scale = sample_scale(totals[chain * N_TOTALS + IMPORTANCE]);
    const float l2 = penalties[L2] * scale + 1.f;
    const int min_hessian = (int)fminf(penalties[MIN_HESSIAN] * scale, 0x1p30f) + 1;
    const int n_sums = n_lanes * N_COARSE_BINS;
    int* histogram = HISTOGRAM_OF(node);
    if (threadIdx.x == 0) best = 0;
    if (start < end && !is_built(nodes, node, depth)) {
        const int *parent = HISTOGRAM_OF(bit / 2 + node % (bit / 2)), *sibling = HISTOGRAM_OF(node ^ bit / 2);
        for (int cell = threadIdx.x; cell < n_sums * n_picks; cell += SEARCH_THREADS) {
            histogram[cell] = parent[cell] - sibling[cell];
        }
    }
    __syncthreads();

    u64 own_best = 0;
    for (int pick = threadIdx.x; pick < n_picks && start < end; pick += SEARCH_THREADS) {
        int total[MAX_LANES] = {}, left[MAX_LANES] = {};
        const auto add_bin = [&](int* sums, int bin) {
#pragma unroll
            for (int k = 0; k < MAX_LANES; ++k) {
                if (k < n_lanes) sums[k] += histogram[(k * N_COARSE_BINS + bin) * n_picks + pick];
            }
        };
#pragma unroll 16
        for (int bin = 0; bin < N_COARSE_BINS; ++bin) add_bin(total, bin);
#pragma unroll 8
        for (int bin = 0; bin < N_COARSE_BINS; ++bin) {
            add_bin(left, bin);
            const int right = total[0] - left[0];
            const float a = (float)left[0] + l2, b = (float)right + l2;
            float square = 0.f;
#pragma unroll
            for (int k = 1; k < MAX_LANES; ++k) {
                const float difference = (float)left[k] * b - (float)(total[k] - left[k]) * a;
                square += difference * difference;
            }
            const u64 gain = __float_as_uint(square / (a * b * (a + b)));
            const u64 key = gain << 32 | (LAST_CELL - (bin * n_picks + pick));
            if (min(left[0], right) >= min_hessian) own_best = max(own_best, key);
        }
    }
    if (own_best) atomicMax(&best, own_best);
    __syncthreads();
    if (threadIdx.x) return;

    const float gain = __uint_as_float(best >> 32);
    const bool is_split = gain > penalties[MIN_GAIN] * scale;
    const int cell = LAST_CELL - (int)(best & LAST_CELL), limit = cell / (int)n_picks, j = cell % (int)n_picks;
    nodes[node].pick = is_split ? j : -1;
    nodes[node].limit = limit;
    if (is_split) {
        const Pick pick = picks[chain * n_picks + j];
        rules[chain * MAX_LEAVES + node] = pick.column << 8 | (256 * limit + 255 - pick.offset) / pick.multiplier;
        gains[chain * MAX_LEAVES + node] = gain / scale;
    }
    // The children start empty at the two ends of the span, and grow toward each other.
    if (depth + 1 < max_depth) {
        nodes[node + bit] = {start, start, -1, 0};
        nodes[node + 2 * bit] = {end, end, -1, 0};
    }
}

// A warp reserves places for its rows on each side with one atomic.
extern "C" __global__ void __launch_bounds__(BLOCK) partition_sample(LEVEL_PARAMETERS,
    const int* __restrict__ order, const u8* __restrict__ cells, int* __restrict__ next_order) {
    __shared__ Pieces pieces;
    const int n_chunks = (capacity + CHUNK_ROWS - 1) / CHUNK_ROWS, chain = blockIdx.x / n_chunks;
    const int first = blockIdx.x % n_chunks * CHUNK_ROWS, n_rows = N_ROWS_OF(chain), bit = 1 << depth;
    if (first >= n_rows) return;
    GrowingNode* nodes = all_nodes + chain * MAX_LEAVES;
    pieces.list(nodes, depth, n_rows, first, [=](int node) { return nodes[node].pick >= 0; });

    for (int piece = 0; piece < pieces.count; ++piece) {
        const int node = pieces.node[piece], end = pieces.end[piece];
        const int pick = nodes[node].pick, limit = nodes[node].limit;
        for (int i = pieces.start[piece] + threadIdx.x; i - lane_index() < end; i += BLOCK) {
            const bool is_row = i < end;
            const int row = is_row && depth ? order[chain * capacity + i] : i;
            const bool goes_right = is_row && cells[(chain * capacity + row) * n_picks + pick] > limit;
            const u32 rights = __ballot_sync(ALL_LANES, goes_right);
            const u32 lefts = __ballot_sync(ALL_LANES, is_row) & ~rights;
            int place = 0;
            if (lane_index() == 0) place = atomicAdd(&nodes[node + bit].end, __popc(lefts));
            if (lane_index() == 1) place = atomicSub(&nodes[node + 2 * bit].start, __popc(rights)) - __popc(rights);
            place = __shfl_sync(ALL_LANES, place, goes_right) + rank_among(goes_right ? rights : lefts);
            if (is_row) next_order[chain * capacity + place] = row;
        }
    }
}
