// The node format of nodes.py.
constexpr int LEAF = 255;
constexpr u32 VOTE = 1u << 15;

struct alignas(8) Node {
    int rule, link;
};

struct Leaf {
    int place, outcome;
};

__device__ __forceinline__ Leaf walk(const Node* __restrict__ root, const u8* __restrict__ row_bins) {
    int place = 0;
    Node node = *root;
    while (node.rule != LEAF) {
        place = node.link + (row_bins[node.rule >> 8] > (node.rule & 0xff));
        node = root[place];
    }
    return {place, node.link};
}

// Add a leaf's vote to one row's vote_counts. Only a mixed leaf reads where its tree's probabilities start.
__device__ __forceinline__ void credit_leaf(
    u32* votes, i64 n_classes, int outcome, const u16* probabilities, const i64* first_probability) {
    if (outcome < n_classes) {
        atomicAdd(&votes[outcome], VOTE);
        return;
    }
    const u16* leaf = probabilities + (*first_probability + outcome - n_classes) * n_classes;
    for (int label = 0; label < n_classes; ++label) {
        if (leaf[label]) atomicAdd(&votes[label], (u32)leaf[label]);
    }
}
