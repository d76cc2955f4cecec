// One warp finishes a whole subtree of up to 32 rows in its registers. Most nodes of a tree on
// noisy labels are in such subtrees, and here they cost no queue, histogram or launch.

// Send each lane's entry to the lane `destination`; together the destinations are a permutation.
__device__ __forceinline__ u64 exchange(u64* mailboxes, u64 entry, int destination) {
    mailboxes[destination] = entry;
    __syncwarp();
    entry = mailboxes[lane_index()];
    __syncwarp();
    return entry;
}

// The best cut in the turns [first_turn, end_turn) of the node that the lanes from `first_lane`
// hold. Each lane tries one row's bin in one column, so a small node tries many columns at once.
// Bit i of `class_ends` says that row i is the last of its class.
__device__ u64 search_rows(const Growth& g, u64 entry, int first_lane, int n_rows, u32 class_ends,
                           u64 key, int first_turn, int end_turn, Totals& totals) {
    const int at_once = WARP / n_rows, team = lane_index() / n_rows, team_start = team * n_rows;
    const u64 own = __shfl_sync(ALL_LANES, entry, first_lane + lane_index() - team_start);
    u64 best = NO_CUT;
    for (int pass = first_turn; pass < end_turn; pass += at_once) {
        const int turn = pass + team;
        const bool active = team < at_once && turn < end_turn;
        Cut cut = {active ? g.bin_of(own, g.column_at(key, turn)) : 0, N_BINS, 0, 0, 0, 0, N_BINS, 0};
        const int packed = weight_of(own) << 8 | cut.bin;
        int class_left = 0, class_right = 0;
        totals.weight = 0;
        totals.squares = 0;
        for (int row = 0; row < n_rows; ++row) {
            const int other = __shfl_sync(ALL_LANES, packed, (team_start + row) % WARP);
            if ((other & 0xff) <= cut.bin) {
                class_left += other >> 8;
            } else {
                class_right += other >> 8;
                cut.next_bin = min(cut.next_bin, other & 0xff);
            }
            if (class_ends >> row & 1) {
                cut.left_weight += class_left;
                cut.left_squares += (i64)class_left * class_left;
                cut.right_squares += (i64)class_right * class_right;
                totals.weight += class_left + class_right;
                totals.squares += (i64)(class_left + class_right) * (class_left + class_right);
                class_left = class_right = 0;
            }
        }
        if (g.min_samples_leaf > 1 || g.random_thresholds) {
            for (int row = 0; row < n_rows; ++row) {
                const int bin = __shfl_sync(ALL_LANES, cut.bin, (team_start + row) % WARP);
                cut.left_rows += bin <= cut.bin;
                cut.lowest_bin = min(cut.lowest_bin, bin);
                cut.highest_bin = max(cut.highest_bin, bin);
            }
        }
        const u64 rank = active ? g.rank_cut(cut, key, turn, n_rows, totals.weight) : NO_CUT;
        best = rank < best ? rank : best;
    }
    return warp_min(best);
}

constexpr int SUBTREE_BLOCK = 128;

extern "C" __global__ void __launch_bounds__(SUBTREE_BLOCK)
    grow_subtrees(GROWTH_PARAMETERS, const Task* __restrict__ tasks, i64 n_tasks) {
    __shared__ u64 all_mailboxes[SUBTREE_BLOCK];
    const i64 index = ((i64)blockIdx.x * SUBTREE_BLOCK + threadIdx.x) / WARP;
    if (index >= n_tasks) return;
    u64* mailboxes = all_mailboxes + threadIdx.x / WARP * WARP;
    const int lane = lane_index();

    // Lane i stands for position `origin + i`: it holds the entry there and the node that covers it.
    Task covering = tasks[index];
    const Growth g = GROWTH(covering.depth);
    const int origin = covering.start, n_entries = covering.end - origin;
    u64 entry = lane < n_entries ? g.entries[origin + lane] : 0;

    // Sorted by class, and partitioned stably, a node's rows need only one running class weight.
    int sorted_place = 0;
    for (int other = 0; other < n_entries; ++other) {
        const int label = __shfl_sync(ALL_LANES, class_of(entry), other);
        sorted_place += label * WARP + other < class_of(entry) * WARP + lane;
    }
    entry = exchange(mailboxes, entry, lane < n_entries ? sorted_place : lane);

    for (int first = 0; first < n_entries;) {
        const Task task = {covering.tree, origin + first, __shfl_sync(ALL_LANES, covering.end, first),
                           __shfl_sync(ALL_LANES, covering.depth, first),
                           __shfl_sync(ALL_LANES, covering.left_turns, first),
                           __shfl_sync(ALL_LANES, covering.parent, first)};
        const int n_rows = task.end - task.start;
        const bool inside = lane >= first && lane < first + n_rows;
        const int next_label = __shfl_down_sync(ALL_LANES, class_of(entry), 1);
        const bool ends_class = lane == first + n_rows - 1 || next_label != class_of(entry);
        const u32 class_ends = __ballot_sync(ALL_LANES, inside && ends_class) >> first;
        const bool is_pure = __popc(class_ends) == 1;

        u64 best = NO_CUT, key = 0;
        Totals totals;
        if (!is_pure && g.may_split(task)) {
            key = g.node_key(task);
            for (int turn = 0; turn < g.n_candidates && best == NO_CUT; turn += g.max_features) {
                const int end_turn = min(turn + g.max_features, g.n_candidates);
                best = search_rows(g, entry, first, n_rows, class_ends, key, turn, end_turn, totals);
            }
        }
        if (best == NO_CUT) {
            if (lane == first) g.record_leaf(task, is_pure ? class_of(entry) : MIXED);
            if (inside && !is_pure) g.entries[origin + lane] = entry;
            first += n_rows;
            continue;
        }

        const int rule = g.rule_of(best, key);
        const bool goes_left = inside && g.bin_of(entry, rule >> 8) <= (rule & 0xff);
        const u32 left = __ballot_sync(ALL_LANES, goes_left);
        const int middle = task.start + __popc(left);
        const int place = goes_left ? first + rank_among(left) : lane + __popc(left) - rank_among(left);
        entry = exchange(mailboxes, entry, inside ? place : lane);
        if (inside) covering = child_of(task, middle, origin + lane >= middle);
        // Lane 0 is always in a whole team, so its totals are the node's.
        if (lane == 0) {
            g.record_split(task, rule, middle);
            g.record_gain(rule, best, totals);
        }
    }
}
