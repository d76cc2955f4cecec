// A thread for each tree and row. Rows vary fastest, so the whole card walks one tree at a time and
// that tree stays in the L2 cache.

#define TRAVERSAL_PARAMETERS                                             \
    i64 n_rows, i64 n_trees, const u8 *__restrict__ bins, i64 n_columns, \
        const Node *__restrict__ nodes, const i64 *__restrict__ node_offsets
#define LEAF_OF(tree, row) walk(nodes + node_offsets[tree], bins + (row) * n_columns)

extern "C" __global__ void count_tree_votes(TRAVERSAL_PARAMETERS,
    const u16* __restrict__ probabilities, const i64* __restrict__ probability_offsets, i64 n_classes,
    const int* __restrict__ draws, i64 n_units, const int* __restrict__ units,
    u32* __restrict__ vote_counts) {
    FOR_EACH_CELL(cell, n_rows * n_trees) {
        const i64 tree = cell / n_rows, row = cell - tree * n_rows;
        if (n_units && draws[tree * n_units + units[row]]) continue;
        const int link = LEAF_OF(tree, row).link;
        add_leaf_vote(vote_counts + row * n_classes, n_classes, link, probabilities, probability_offsets + tree);
    }
}

extern "C" __global__ void list_predictions(TRAVERSAL_PARAMETERS,
    const i64* __restrict__ mixed_classes, const i64* __restrict__ probability_offsets, i64 n_classes,
    short* __restrict__ predictions) {
    FOR_EACH_CELL(cell, n_rows * n_trees) {
        const i64 tree = cell / n_rows, row = cell - tree * n_rows;
        const int link = LEAF_OF(tree, row).link;
        predictions[cell] = link < n_classes ? link : mixed_classes[probability_offsets[tree] + link - n_classes];
    }
}

extern "C" __global__ void find_leaves(TRAVERSAL_PARAMETERS, int* __restrict__ indices) {
    FOR_EACH_CELL(cell, n_rows * n_trees) indices[cell] = LEAF_OF(cell / n_rows, cell % n_rows).index;
}
