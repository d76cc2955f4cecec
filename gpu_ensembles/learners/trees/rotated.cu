// `column` counts from the start of `sources` and `axes`.
__device__ __forceinline__ float component(
    const float* row, const int* sources, const float* axes, i64 column, i64 group_size) {
    float value = 0;
    for (i64 term = column * group_size; term < (column + 1) * group_size; ++term) {
        value += axes[term] * row[sources[term]];
    }
    return value;
}

// Rows vary fastest, so that the writes coalesce.
extern "C" __global__ void rotate_rows(
    i64 n_rows, i64 n_columns, const float* __restrict__ features, const i64* __restrict__ rows,
    const int* __restrict__ sources, const float* __restrict__ axes, i64 group_size,
    float* __restrict__ components) {
    FOR_EACH_CELL(cell, n_rows * n_columns) {
        const i64 column = cell / n_rows, row = rows[cell - column * n_rows];
        components[cell] = component(features + row * n_columns, sources, axes, column, group_size);
    }
}

extern "C" __global__ void count_rotated_votes(
    i64 n_rows, i64 n_trees, const float* __restrict__ features, const Node* __restrict__ nodes,
    const i64* __restrict__ node_offsets, const u16* __restrict__ probabilities,
    const i64* __restrict__ probability_offsets, const float* __restrict__ thresholds,
    const int* __restrict__ sources, const float* __restrict__ axes, i64 n_columns, i64 group_size,
    i64 n_classes, const int* __restrict__ draws, i64 n_units, const int* __restrict__ units,
    u32* __restrict__ vote_counts) {
    FOR_EACH_CELL(cell, n_rows * n_trees) {
        const i64 tree = cell / n_rows, row = cell - tree * n_rows;
        if (n_units && draws[tree * n_units + units[row]]) continue;
        const i64 root = node_offsets[tree];
        i64 place = root;
        Node node = nodes[place];
        while (node.rule != LEAF) {
            const i64 column = tree * n_columns + (node.rule >> 8);
            const float value = component(features + row * n_columns, sources, axes, column, group_size);
            place = root + node.link + (value > thresholds[place]);
            node = nodes[place];
        }
        add_leaf_vote(vote_counts + row * n_classes, n_classes, node.link, probabilities, probability_offsets + tree);
    }
}
