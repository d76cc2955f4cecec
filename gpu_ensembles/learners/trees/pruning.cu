extern "C" __global__ void weigh_leaves(
    i64 n_trees, i64 most_entries, const u8* __restrict__ bins, i64 n_columns,
    const u64* __restrict__ entries, const i64* __restrict__ offsets, const u8* __restrict__ held,
    const Node* __restrict__ nodes, const i64* __restrict__ node_offsets, i64 n_classes,
    int* __restrict__ weights) {
    FOR_EACH_CELL(cell, n_trees * most_entries) {
        const i64 tree = cell / most_entries, index = offsets[tree] + cell % most_entries;
        if (index >= offsets[tree + 1]) continue;
        const u64 entry = entries[index];
        const i64 leaf = walk(nodes + node_offsets[tree], bins + row_of(entry) * n_columns).place;
        const i64 side = (node_offsets[tree] + leaf) * 2 + held[index];
        atomicAdd(&weights[side * n_classes + class_of(entry)], weight_of(entry));
    }
}
