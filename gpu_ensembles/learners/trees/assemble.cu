// Turning the records of a grown batch into the arrays of trees.py.
// `leaves_so_far` and `mixed_so_far` count the leaves that start at or before each position.

struct MixedLeaf {
    int end, buffer;
};

// A split's children are at 1 + 2 * (its number in preorder). Before it in preorder come the
// splits at or left of its start, and the ancestors whose left side it is on.
__device__ int first_child(const SplitRecord& split, const int* leaves_so_far, i64 origin) {
    return 1 + 2 * (leaves_so_far[split.start] - leaves_so_far[origin] + split.left_turns);
}

__device__ int place_under(int parent, const SplitRecord* splits, const int* leaves_so_far, i64 origin) {
    return parent == NO_PARENT ? 0 : first_child(splits[parent / 2], leaves_so_far, origin) + parent % 2;
}

extern "C" __global__ void write_nodes(
    i64 n_positions, i64 n_trees, const i64* __restrict__ offsets,
    const SplitRecord* __restrict__ splits, const LeafRecord* __restrict__ leaves,
    const u8* __restrict__ starts_leaf, const int* __restrict__ leaves_so_far,
    const int* __restrict__ mixed_so_far, i64 n_classes, Node* __restrict__ nodes,
    MixedLeaf* __restrict__ mixed_leaves) {
    FOR_EACH_CELL(position, n_positions) {
        if (!starts_leaf[position]) continue;
        const i64 tree = count_at_most(offsets, n_trees, position) - 1, origin = offsets[tree];
        Node* root = nodes + 2 * ((i64)leaves_so_far[origin] - 1) - tree;

        const LeafRecord leaf = leaves[position];
        int link = leaf.label;
        if (link == MIXED) {
            const int mixed = mixed_so_far[position] - 1;
            mixed_leaves[mixed] = {leaf.end, leaf.buffer};
            link = n_classes + mixed - (origin ? mixed_so_far[origin - 1] : 0);
        }
        root[place_under(leaf.parent, splits, leaves_so_far, origin)] = {LEAF, link};

        // Wherever a leaf starts inside a tree, exactly one split separates it from the leaf before.
        if (position == origin) continue;
        const SplitRecord split = splits[position];
        const Node node = {split.rule, first_child(split, leaves_so_far, origin)};
        root[place_under(split.parent, splits, leaves_so_far, origin)] = node;
    }
}

extern "C" __global__ void weigh_mixed_leaves(
    i64 n_positions, const u64* __restrict__ even_entries, const u64* __restrict__ odd_entries,
    const int* __restrict__ mixed_so_far, const MixedLeaf* __restrict__ mixed_leaves, i64 n_classes,
    int* __restrict__ weights) {
    FOR_EACH_CELL(position, n_positions) {
        const i64 mixed = mixed_so_far[position] - 1;
        if (mixed < 0 || position >= mixed_leaves[mixed].end) continue;
        const u64 entry = (mixed_leaves[mixed].buffer ? odd_entries : even_entries)[position];
        atomicAdd(&weights[mixed * n_classes + class_of(entry)], weight_of(entry));
    }
}
