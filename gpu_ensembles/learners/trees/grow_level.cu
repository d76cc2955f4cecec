// Splitting one level of the nodes that are too large for a warp, for all the trees of a batch.
//
// A medium node takes one block, with a warp for each candidate column. A small one runs the same
// kernel with a single warp, since more nodes in flight hide more latency. A large node is counted
// and partitioned in chunks, a block each, and only its histograms are searched by one block.

// A spare cell after every 32 bins lets each lane read 8 consecutive bins without bank conflicts.
constexpr int PADDED_BINS = N_BINS + N_BINS / WARP;
constexpr int LANE_BINS = N_BINS / WARP;
// More classes than this take several passes over a node's rows.
constexpr int CLASS_TILE = 4;
constexpr int MAX_WARPS = 8;
// Independent loads that a lane keeps in flight.
constexpr int UNROLL = 4;
constexpr int NO_RULE = -1;

// Each warp has a histogram for each class of a tile, then one of rows for min_samples_leaf.
extern __shared__ int dynamic_shared[];

struct Chunk {
    int task, start;
};

// A large node's rule, and how many rows have gone left (low half) and right (high half).
struct Decision {
    i64 rule;
    u64 moved;
};

// `counters` starts with the length of `tiny`, and has the other lists' from `first_counter` on.
#define QUEUE_PARAMETERS                                                                   \
    Task *tiny, Task *small, Task *medium, Task *large, Chunk *new_chunks, int *counters, \
        i64 first_counter, i64 tiny_rows, i64 small_rows, i64 large_rows

#define QUEUES                                                                      \
    Queues {                                                                        \
        tiny, small, medium, large, new_chunks, counters, counters + first_counter, \
            (int)tiny_rows, (int)small_rows, (int)large_rows                        \
    }

// The host may know only a bound on the length of a list. A block beyond the length has no work.
#define LENGTH_PARAMETERS const int *all_lengths, i64 own_length
#define IS_SPARE_BLOCK ((int)blockIdx.x >= all_lengths[own_length])

// The next level's work, and the tiny nodes of all levels so far.
struct Queues {
    Task *tiny, *small, *medium, *large;
    Chunk* chunks;
    int *n_tiny, *lengths;
    int tiny_rows, small_rows, large_rows;

    __device__ void push(const Task& task) const {
        const int n_rows = task.end - task.start;
        if (n_rows <= tiny_rows) {
            tiny[atomicAdd(n_tiny, 1)] = task;
        } else if (n_rows <= small_rows) {
            small[atomicAdd(&lengths[0], 1)] = task;
        } else if (n_rows <= large_rows) {
            medium[atomicAdd(&lengths[1], 1)] = task;
        } else {
            const int index = atomicAdd(&lengths[2], 1);
            large[index] = task;
            Chunk* chunk = chunks + atomicAdd(&lengths[3], (n_rows + large_rows - 1) / large_rows);
            for (i64 start = task.start; start < task.end; start += large_rows) {
                *chunk++ = {index, (int)start};
            }
        }
    }

    __device__ void push_children(const Growth& g, const Task& task, int rule, u64 moved) const {
        const int middle = task.start + (int)(u32)moved;
        g.record_split(task, rule, middle);
        push(child_of(task, middle, false));
        push(child_of(task, middle, true));
    }
};

__device__ __forceinline__ int padded(int bin) { return bin + bin / WARP; }
__device__ __forceinline__ int tile_size(const Growth& g) { return min(g.n_classes, CLASS_TILE); }
__device__ __forceinline__ int counts_rows(const Growth& g) { return g.min_samples_leaf > 1; }

// This warp's histograms, zeroed. Whoever reads a cell zeroes it again.
__device__ int* warp_histograms(const Growth& g) {
    const int n_cells = (tile_size(g) + counts_rows(g)) * PADDED_BINS;
    int* histograms = dynamic_shared + threadIdx.x / WARP * n_cells;
    for (int cell = lane_index(); cell < n_cells; cell += WARP) histograms[cell] = 0;
    return histograms;
}

// A large node's histograms for one turn, in global memory: every class, then the rows.
__device__ int* node_histograms(const Growth& g, int* counted, i64 task, int turn) {
    return counted + (task * g.max_features + turn) * (g.n_classes + counts_rows(g)) * PADDED_BINS;
}

// A node that may not split still needs its class totals, which one column gives.
__device__ int first_group_size(const Growth& g, const Task& task) {
    return g.may_split(task) ? g.max_features : 1;
}

// One warp counts one column for the tile of classes from `first_class`. Returns the first class
// beyond the tile that the rows hold, so that a node pays only for the classes that it has.
__device__ int count_tile(const Growth& g, int start, int end, int column, int first_class,
                          int* histograms) {
    const int n_slots = tile_size(g);
    const bool with_rows = counts_rows(g) && first_class == 0;
    int next_class = g.n_classes;
    __syncwarp();
    for (int first = start + lane_index(); first < end; first += UNROLL * WARP) {
        u64 held[UNROLL];
        int held_bins[UNROLL];
#pragma unroll
        for (int k = 0; k < UNROLL; ++k) held[k] = first + k * WARP < end ? g.entries[first + k * WARP] : 0;
#pragma unroll
        for (int k = 0; k < UNROLL; ++k) {
            const bool in_tile = (u32)(class_of(held[k]) - first_class) < (u32)n_slots;
            held_bins[k] = held[k] && (in_tile || with_rows) ? g.bin_of(held[k], column) : 0;
        }
#pragma unroll
        for (int k = 0; k < UNROLL; ++k) {
            // No entry is zero, since none has weight zero.
            if (!held[k]) continue;
            const int slot = class_of(held[k]) - first_class, cell = padded(held_bins[k]);
            if (with_rows) atomicAdd(&histograms[n_slots * PADDED_BINS + cell], 1);
            if (slot >= n_slots) {
                next_class = min(next_class, class_of(held[k]));
            } else if (slot >= 0) {
                atomicAdd(&histograms[slot * PADDED_BINS + cell], weight_of(held[k]));
            }
        }
    }
    __syncwarp();
    return g.n_classes > n_slots ? warp_min(next_class) : next_class;
}

// Read and zero a histogram. Each lane gets the running sums at its 8 bins; returns the total.
__device__ __forceinline__ int take_running_sums(int* histogram, int (&sums)[LANE_BINS]) {
    int own = 0;
#pragma unroll
    for (int k = 0; k < LANE_BINS; ++k) {
        int& cell = histogram[padded(lane_index() * LANE_BINS + k)];
        sums[k] = own += cell;
        cell = 0;
    }
    const int through = warp_running_sum(own);
#pragma unroll
    for (int k = 0; k < LANE_BINS; ++k) sums[k] += through - own;
    return __shfl_sync(ALL_LANES, through, WARP - 1);
}

// One warp searches one column. `counted` holds its histograms already, or is null.
// Each lane returns its own best cut.
__device__ __forceinline__ u64 search_column(const Growth& g, const Task& task, u64 key, int turn,
                                             int* counted, int* histograms, Totals& totals) {
    const int column = g.column_at(key, turn), first_bin = lane_index() * LANE_BINS;
    int left[LANE_BINS] = {}, sums[LANE_BINS] = {};
    i64 left_squares[LANE_BINS] = {}, right_squares[LANE_BINS] = {};
    totals = {0, 0, 0};
    int* source = counted ? counted : histograms;
    const int n_slots = counted ? g.n_classes : tile_size(g);
    for (int first_class = 0; first_class < g.n_classes;) {
        const int next_class =
            counted ? g.n_classes : count_tile(g, task.start, task.end, column, first_class, source);
        for (int slot = 0; slot < n_slots; ++slot) {
            const int class_total = take_running_sums(source + slot * PADDED_BINS, sums);
            if (class_total == 0) continue;
            totals = {totals.weight + class_total, totals.squares + (i64)class_total * class_total,
                      first_class + slot};
#pragma unroll
            for (int k = 0; k < LANE_BINS; ++k) {
                left[k] += sums[k];
                left_squares[k] += (i64)sums[k] * sums[k];
                right_squares[k] += (i64)(class_total - sums[k]) * (class_total - sums[k]);
            }
        }
        first_class = next_class;
    }
    if (counts_rows(g)) take_running_sums(source + n_slots * PADDED_BINS, sums);

    // A bin is occupied where the running weight rises.
    const int before = __shfl_up_sync(ALL_LANES, left[LANE_BINS - 1], 1);
    u32 occupied = left[0] > (lane_index() ? before : 0);
#pragma unroll
    for (int k = 1; k < LANE_BINS; ++k) occupied |= (u32)(left[k] > left[k - 1]) << k;
    const u32 lanes = __ballot_sync(ALL_LANES, occupied != 0);
    const u32 later_lanes = lanes & (~1u << lane_index());
    const int own_lowest = first_bin + __ffs(occupied) - 1, own_highest = first_bin + 31 - __clz(occupied);
    Cut cut;
    cut.next_bin = __shfl_sync(ALL_LANES, own_lowest, max(__ffs(later_lanes) - 1, 0));
    cut.lowest_bin = __shfl_sync(ALL_LANES, own_lowest, __ffs(lanes) - 1);
    cut.highest_bin = __shfl_sync(ALL_LANES, own_highest, 31 - __clz(lanes));
    u64 best = NO_CUT;
#pragma unroll
    for (int k = LANE_BINS - 1; k >= 0; --k) {
        if (!(occupied >> k & 1)) continue;
        cut.bin = first_bin + k;
        cut.left_weight = left[k];
        cut.left_squares = left_squares[k];
        cut.right_squares = right_squares[k];
        cut.left_rows = sums[k];
        const u64 rank = g.rank_cut(cut, key, turn, task.end - task.start, totals.weight);
        best = rank < best ? rank : best;
        cut.next_bin = cut.bin;
    }
    return best;
}

// The whole block decides a node: it returns the rule, or records a leaf and returns NO_RULE.
// `counted` holds the large nodes' histograms for their first group of columns, or is null.
__device__ __forceinline__ int decide(const Growth& g, const Task& task, int* counted) {
    __shared__ u64 warp_bests[MAX_WARPS];
    __shared__ bool is_pure;
    const int warp = threadIdx.x / WARP, n_warps = blockDim.x / WARP;
    int* histograms = warp_histograms(g);
    const u64 key = g.node_key(task);
    Totals totals;
    u64 best = NO_CUT;
    int first_turn = 0, end_turn = first_group_size(g, task);
    while (true) {
        for (int turn = first_turn + warp; turn < end_turn; turn += n_warps) {
            int* ready = counted && first_turn == 0 ? node_histograms(g, counted, blockIdx.x, turn) : nullptr;
            const u64 rank = search_column(g, task, key, turn, ready, histograms, totals);
            best = rank < best ? rank : best;
        }
        best = warp_min(best);
        if (lane_index() == 0) warp_bests[warp] = best;
        // The first warp always has a column, and so knows the totals.
        if (threadIdx.x == 0) is_pure = totals.is_pure();
        __syncthreads();
        for (int other = 0; other < n_warps; ++other) best = warp_bests[other] < best ? warp_bests[other] : best;
        if (is_pure || !g.may_split(task) || (best == NO_CUT && end_turn == g.n_candidates)) {
            if (threadIdx.x == 0) g.record_leaf(task, is_pure ? totals.label : MIXED);
            return NO_RULE;
        }
        if (best != NO_CUT) break;
        first_turn = end_turn;
        end_turn = min(end_turn + g.max_features, g.n_candidates);
        __syncthreads();
    }
    const int rule = g.rule_of(best, key);
    if (threadIdx.x == 0) g.record_gain(rule, best, totals);
    return rule;
}

// The block moves [start, end) of a node to the other buffer: left rows to the node's front and
// right rows to its back. Their order depends on timing, which integer histograms never notice.
// The warp that claims the node's last places queues its children.
__device__ __forceinline__ void partition(const Growth& g, const Queues& queues, const Task& task,
                                          int start, int end, int rule, u64* moved) {
    const int warp_offset = threadIdx.x / WARP * UNROLL * WARP;
    for (int first = start + warp_offset; first < end; first += UNROLL * blockDim.x) {
        u64 held[UNROLL];
        int held_bins[UNROLL];
        u32 left[UNROLL];
#pragma unroll
        for (int k = 0; k < UNROLL; ++k) {
            const int position = first + k * WARP + lane_index();
            held[k] = position < end ? g.entries[position] : 0;
        }
#pragma unroll
        for (int k = 0; k < UNROLL; ++k) held_bins[k] = held[k] ? g.bin_of(held[k], rule >> 8) : N_BINS;
        int n_left = 0;
#pragma unroll
        for (int k = 0; k < UNROLL; ++k) {
            left[k] = __ballot_sync(ALL_LANES, held_bins[k] <= (rule & 0xff));
            n_left += __popc(left[k]);
        }
        const int n_right = min(end - first, UNROLL * WARP) - n_left;
        u64 before = 0;
        if (lane_index() == 0) {
            const u64 claim = (u64)n_right << 32 | n_left;
            before = atomicAdd(moved, claim);
            const u64 after = before + claim;
            const bool is_last = (int)((u32)after + (after >> 32)) == task.end - task.start;
            if (is_last) queues.push_children(g, task, rule, after);
        }
        before = __shfl_sync(ALL_LANES, before, 0);
        int left_place = task.start + (int)(u32)before;
        int right_place = task.end - (int)(before >> 32) - n_right;
#pragma unroll
        for (int k = 0; k < UNROLL; ++k) {
            const bool goes_left = left[k] >> lane_index() & 1;
            const int place = goes_left ? left_place + rank_among(left[k]) : right_place + rank_among(~left[k]);
            if (held[k]) g.next_entries[place] = held[k];
            left_place += __popc(left[k]);
            right_place += WARP - __popc(left[k]);
        }
    }
}

extern "C" __global__ void queue_roots(QUEUE_PARAMETERS, const i64* offsets, i64 n_trees) {
    FOR_EACH_CELL(tree, n_trees) {
        QUEUES.push({(int)tree, (int)offsets[tree], (int)offsets[tree + 1], 0, 0, NO_PARENT});
    }
}

extern "C" __global__ void __launch_bounds__(MAX_WARPS* WARP)
    split_medium(GROWTH_PARAMETERS, LENGTH_PARAMETERS, QUEUE_PARAMETERS,
                 const Task* __restrict__ tasks) {
    __shared__ u64 moved;
    if (IS_SPARE_BLOCK) return;
    const Task task = tasks[blockIdx.x];
    const Growth g = GROWTH(task.depth);
    // The barrier in `decide` makes this visible.
    if (threadIdx.x == 0) moved = 0;
    const int rule = decide(g, task, nullptr);
    if (rule != NO_RULE) partition(g, QUEUES, task, task.start, task.end, rule, &moved);
}

extern "C" __global__ void __launch_bounds__(MAX_WARPS* WARP)
    count_large(GROWTH_PARAMETERS, LENGTH_PARAMETERS, const Task* __restrict__ tasks,
                const Chunk* __restrict__ chunks, i64 chunk_rows, int* counted) {
    if (IS_SPARE_BLOCK) return;
    const Chunk chunk = chunks[blockIdx.x];
    const Task task = tasks[chunk.task];
    const Growth g = GROWTH(task.depth);
    const int end = chunk.start + min((int)chunk_rows, task.end - chunk.start);
    const u64 key = g.node_key(task);
    int* histograms = warp_histograms(g);
    for (int turn = threadIdx.x / WARP; turn < first_group_size(g, task); turn += blockDim.x / WARP) {
        int* target = node_histograms(g, counted, chunk.task, turn);
        for (int first_class = 0; first_class < g.n_classes;) {
            const int next_class =
                count_tile(g, chunk.start, end, g.column_at(key, turn), first_class, histograms);
            for (int slot = 0; slot < tile_size(g) + counts_rows(g); ++slot) {
                const i64 channel = slot < tile_size(g) ? first_class + slot : g.n_classes;
                for (int cell = lane_index(); cell < PADDED_BINS; cell += WARP) {
                    int& count = histograms[slot * PADDED_BINS + cell];
                    if (count) atomicAdd(&target[channel * PADDED_BINS + cell], count);
                    count = 0;
                }
            }
            first_class = next_class;
        }
    }
}

extern "C" __global__ void __launch_bounds__(MAX_WARPS* WARP)
    decide_large(GROWTH_PARAMETERS, LENGTH_PARAMETERS, const Task* __restrict__ tasks, int* counted,
                 Decision* decisions) {
    if (IS_SPARE_BLOCK) return;
    const Task task = tasks[blockIdx.x];
    const int rule = decide(GROWTH(task.depth), task, counted);
    if (threadIdx.x == 0) decisions[blockIdx.x] = {rule, 0};
}

extern "C" __global__ void partition_large(GROWTH_PARAMETERS, LENGTH_PARAMETERS, QUEUE_PARAMETERS,
                                           const Task* __restrict__ tasks,
                                           const Chunk* __restrict__ chunks, Decision* decisions) {
    if (IS_SPARE_BLOCK) return;
    const Chunk chunk = chunks[blockIdx.x];
    const Task task = tasks[chunk.task];
    const int end = chunk.start + min((int)large_rows, task.end - chunk.start);
    Decision& decision = decisions[chunk.task];
    if (decision.rule == NO_RULE) return;
    partition(GROWTH(task.depth), QUEUES, task, chunk.start, end, decision.rule, &decision.moved);
}
