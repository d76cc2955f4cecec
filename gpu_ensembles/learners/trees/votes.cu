// A thread for each tree and row. Rows vary fastest, so the whole card walks one tree at a time and
// that tree stays in the L2 cache.

extern "C" __global__ void count_tree_votes(
    i64 n_rows, i64 n_trees, const u8* __restrict__ bins, i64 n_columns,
    const Node* __restrict__ nodes, const i64* __restrict__ node_offsets,
    const u16* __restrict__ probabilities, const i64* __restrict__ probability_offsets, i64 n_classes,
    const int* __restrict__ draws, i64 n_units, const int* __restrict__ units,
    u32* __restrict__ vote_counts) {
    FOR_EACH_CELL(cell, n_rows * n_trees) {
        const i64 tree = cell / n_rows, row = cell - tree * n_rows;
        if (n_units && draws[tree * n_units + units[row]]) continue;
        const int outcome = walk(nodes + node_offsets[tree], bins + row * n_columns).outcome;
        credit_leaf(vote_counts + row * n_classes, n_classes, outcome, probabilities, probability_offsets + tree);
    }
}

extern "C" __global__ void list_predictions(
    i64 n_rows, i64 n_trees, const u8* __restrict__ bins, i64 n_columns,
    const Node* __restrict__ nodes, const i64* __restrict__ node_offsets,
    const i64* __restrict__ leaders, const i64* __restrict__ probability_offsets, i64 n_classes,
    short* __restrict__ predictions) {
    FOR_EACH_CELL(cell, n_rows * n_trees) {
        const i64 tree = cell / n_rows, row = cell - tree * n_rows;
        const int outcome = walk(nodes + node_offsets[tree], bins + row * n_columns).outcome;
        predictions[cell] = outcome < n_classes ? outcome : leaders[probability_offsets[tree] + outcome - n_classes];
    }
}
