// The node format of nodes.py.
constexpr int LEAF = 255;
constexpr u32 VOTE = 1u << 15;

struct alignas(8) Node {
    int rule, link;
};

struct Leaf {
    int index, link;
};

__device__ __forceinline__ Leaf walk(const Node* __restrict__ root, const u8* __restrict__ row_bins) {
    int index = 0;
    Node node = *root;
    while (node.rule != LEAF) {
        index = node.link + (row_bins[node.rule >> 8] > (node.rule & 0xff));
        node = root[index];
    }
    return {index, node.link};
}

// Add a leaf's vote to one row's vote counts. Only a mixed leaf needs its tree's `offset` loaded.
__device__ __forceinline__ void add_leaf_vote(
    u32* votes, i64 n_classes, int link, const u16* probabilities, const i64* offset) {
    if (link < n_classes) {
        atomicAdd(&votes[link], VOTE);
        return;
    }
    const u16* leaf = probabilities + (*offset + link - n_classes) * n_classes;
    for (int label = 0; label < n_classes; ++label) {
        if (leaf[label]) atomicAdd(&votes[label], (u32)leaf[label]);
    }
}
