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
