// What the growing kernels share: their parameters, their records, and the rules of rules.py.
//
// The samples of a batch lie end to end, and a node is a span of positions in them. A split is
// recorded at the first position of its right side and a leaf at its own first position, so no
// two records collide and none depends on the order in which threads ran.

constexpr int N_BINS = 256;
constexpr float GAIN_SCALE = 1024.0f;
constexpr int NO_PARENT = -1;
constexpr int MIXED = -1;
constexpr u64 NO_CUT = ~0ull;

// A node that is still to be decided. `parent` is twice its parent's position, plus 1 on the right.
struct Task {
    int tree, start, end, depth, left_turns, parent;
};

struct alignas(16) SplitRecord {
    int rule, parent, start, left_turns;
};

// `buffer` says which of the two entry buffers holds a mixed leaf's rows.
struct alignas(16) LeafRecord {
    int label, parent, end, buffer;
};

// The weight in a node, the sum of its squared class weights, and one of its classes.
struct Totals {
    int weight;
    i64 squares;
    int label;

    __device__ bool is_pure() const { return squares == (i64)weight * weight; }
};

// A way to split a column: after `bin`, whose next occupied bin is `next_bin`.
struct Cut {
    int bin, next_bin, left_weight;
    i64 left_squares, right_squares;
    // Needed only with min_samples_leaf or random thresholds.
    int left_rows, lowest_bin, highest_bin;
};

__device__ __forceinline__ float impurity(int weight, i64 squares) {
    return __fdiv_rn(__ll2float_rn((i64)weight * weight - squares), __int2float_rn(weight));
}

// A split moves a node's rows to the other buffer, so those at an even depth are in `even_entries`.
#define GROWTH_PARAMETERS                                                                         \
    u64 *even_entries, u64 *odd_entries, const u8 *bins, i64 n_columns, const u64 *keys,          \
        const i64 *offsets, const int *column_orders, i64 n_orders, i64 n_candidates,             \
        i64 n_classes, i64 max_features, i64 max_depth, i64 min_samples_leaf,                     \
        i64 random_thresholds, SplitRecord *splits, LeafRecord *leaves, u8 *starts_leaf,          \
        u8 *starts_mixed, u64 *gains, i64 n_gain_copies

#define GROWTH(depth)                                                                             \
    Growth {                                                                                      \
        (depth) & 1, (depth) & 1 ? odd_entries : even_entries,                                    \
            (depth) & 1 ? even_entries : odd_entries, bins, n_columns, keys, offsets,             \
            column_orders,                                                                        \
            (int)n_orders, (int)n_candidates, (int)n_classes, (int)max_features, (int)max_depth,  \
            (int)min_samples_leaf, random_thresholds != 0, splits, leaves, starts_leaf,           \
            starts_mixed, gains, (int)n_gain_copies                                               \
    }

struct Growth {
    int buffer;
    u64 *entries, *next_entries;
    const u8* bins;
    i64 n_columns;
    const u64* keys;
    const i64* offsets;
    const int* column_orders;
    int n_orders, n_candidates, n_classes, max_features, max_depth, min_samples_leaf;
    bool random_thresholds;
    SplitRecord* splits;
    LeafRecord* leaves;
    u8 *starts_leaf, *starts_mixed;
    u64* gains;
    int n_gain_copies;

    __device__ int bin_of(u64 entry, int column) const {
        return __ldg(&bins[row_of(entry) * n_columns + column]);
    }

    __device__ bool may_split(const Task& task) const {
        return task.depth < max_depth && (task.end - task.start) / 2 >= min_samples_leaf;
    }

    __device__ u64 node_key(const Task& task) const {
        const i64 origin = offsets[task.tree];
        return random_bits(keys[task.tree], (task.start - origin) << 32 | (task.end - origin));
    }

    // A node's candidate columns are tried in turns 0, 1, 2 ...; this is the one at `turn`.
    __device__ int column_at(u64 key, int turn) const {
        int place = (int)below(key << 32, n_candidates) + turn;
        if (place >= n_candidates) place -= n_candidates;
        return column_orders[below(key, n_orders) * n_candidates + place];
    }

    // Cost, turn and threshold in one number, so that its minimum applies the tie rule.
    __device__ u64 rank_cut(const Cut& cut, u64 key, int turn, int n_rows, int weight) const {
        if (cut.left_weight == weight) return NO_CUT;
        if (min_samples_leaf > 1 && min(cut.left_rows, n_rows - cut.left_rows) < min_samples_leaf) {
            return NO_CUT;
        }
        int threshold = (cut.bin + cut.next_bin) >> 1;
        if (random_thresholds) {
            const int range = cut.highest_bin - cut.lowest_bin;
            threshold = cut.lowest_bin + (int)below(random_bits(key, turn), range);
            if (threshold < cut.bin || threshold >= cut.next_bin) return NO_CUT;
        }
        const float cost = __fadd_rn(impurity(cut.left_weight, cut.left_squares),
                                     impurity(weight - cut.left_weight, cut.right_squares));
        return (u64)__float_as_uint(cost) << 32 | (u32)turn << 8 | threshold;
    }

    __device__ int rule_of(u64 rank, u64 key) const {
        return column_at(key, (u32)rank >> 8) << 8 | (int)(rank & 0xff);
    }

    // The rest are for one thread to call.

    __device__ void record_gain(int rule, u64 rank, const Totals& totals) const {
        const float decrease = __fsub_rn(impurity(totals.weight, totals.squares), __uint_as_float(rank >> 32));
        const i64 gain = __float2ll_rz(__fmul_rn(decrease, GAIN_SCALE));
        // Several copies, or every node on the card would queue for the same few addresses.
        u64* copy = gains + blockIdx.x % n_gain_copies * n_columns;
        if (gain > 0) atomicAdd(&copy[rule >> 8], (u64)gain);
    }

    __device__ void record_split(const Task& task, int rule, int middle) const {
        splits[middle] = {rule, task.parent, task.start, task.left_turns};
    }

    __device__ void record_leaf(const Task& task, int label) const {
        leaves[task.start] = {label, task.parent, task.end, buffer};
        starts_leaf[task.start] = 1;
        if (label == MIXED) starts_mixed[task.start] = 1;
    }
};

__device__ __forceinline__ Task child_of(const Task& task, int middle, bool right) {
    if (right) return {task.tree, middle, task.end, task.depth + 1, task.left_turns, 2 * middle + 1};
    return {task.tree, task.start, middle, task.depth + 1, task.left_turns + 1, 2 * middle};
}
