// The node format of nodes.py.
constexpr int LEAF = 255;
constexpr u32 VOTE = 1u << 15;

struct alignas(8) Node {
    int rule, link;
};
