// The twins of layout.py.

constexpr int TILE = 256, LEAF = 255, MAX_LEAVES = 256, N_COARSE_BINS = 64;
constexpr float UNIT = 1 << 24, SAMPLE_TOTAL = 1 << 28;

enum { IMPORTANCE, LOSS, N_SAMPLED, N_TOTALS };
enum { L2, MIN_HESSIAN, MIN_GAIN };

struct Pick {
    int column, multiplier, offset;
};

__device__ __forceinline__ float sample_scale(i64 total_importance) {
    return SAMPLE_TOTAL / (float)max(total_importance, 1ll);
}

__device__ __forceinline__ i64 atomic_add(i64* total, i64 amount) {
    return (i64)atomicAdd((u64*)total, (u64)amount);
}

// A twin's block takes one item of one chain at a time, with a thread for each row of a tile.
#define FOR_EACH_ITEM_AND_CHAIN(item, chain, n_items, width)                                 \
    for (i64 task = blockIdx.x, item, chain;                                                 \
         item = task % (n_items), chain = task / (n_items), chain < (width) / TILE; task += gridDim.x)
