// Put before every kernel file. NVRTC finds no headers, so the few basics are defined here.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef REAL real;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

#define FOR_EACH_CELL(cell, n_cells)                                          \
    for (i64 cell = (i64)blockIdx.x * blockDim.x + threadIdx.x; cell < (n_cells); \
         cell += (i64)gridDim.x * blockDim.x)

__device__ __forceinline__ int lane_index() { return threadIdx.x % WARP; }

// How many of the lanes in `lanes` come before this one.
__device__ __forceinline__ int rank_among(u32 lanes) {
    return __popc(lanes & ((1u << lane_index()) - 1u));
}

template <typename T>
__device__ __forceinline__ T warp_min(T value) {
    for (int step = WARP / 2; step > 0; step /= 2) {
        const T other = __shfl_xor_sync(ALL_LANES, value, step);
        value = other < value ? other : value;
    }
    return value;
}

// The sum over this lane and those before it.
template <typename T>
__device__ __forceinline__ T warp_running_sum(T value) {
    for (int step = 1; step < WARP; step *= 2) {
        const T other = __shfl_up_sync(ALL_LANES, value, step);
        if (lane_index() >= step) value += other;
    }
    return value;
}

template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
    for (int step = WARP / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

// How many of the ascending values are at most `limit`.
template <typename T>
__device__ i64 count_at_most(const T* values, i64 length, T limit) {
    i64 place = 0;
    for (; length > 0; length >>= 1) {
        const i64 half = (length + 1) >> 1;
        if (values[place + half - 1] <= limit) place += half;
    }
    return place;
}

// CuPy compiles with subnormal floats flushed to zero, so those are converted from their bits.
__device__ __forceinline__ double widened(float value) {
    const u32 bits = __float_as_uint(value);
    if (bits & 0x7f800000u) return value;
    return (bits >> 31 ? -0x1p-149 : 0x1p-149) * (int)(bits & 0x7fffffu);
}
__device__ __forceinline__ double widened(double value) { return value; }

// The twins of hashing.py.
__device__ __forceinline__ u64 random_bits(u64 key, u64 position) {
    u64 bits = key + (position + 1ull) * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
    return bits ^ (bits >> 31);
}

__device__ __forceinline__ i64 below(u64 bits, i64 limit) {
    return (i64)__umul64hi(bits, (u64)limit);
}

// An entry of a sample; the twins of data/samples.py.
constexpr int CLASS_BITS = 12;
constexpr i64 MAX_WEIGHT = (1 << (32 - CLASS_BITS)) - 1;

__device__ __forceinline__ u64 pack_entry(i64 row, i64 weight, int label) {
    return row << 32 | (weight < MAX_WEIGHT ? weight : MAX_WEIGHT) << CLASS_BITS | label;
}
__device__ __forceinline__ i64 row_of(u64 entry) { return entry >> 32; }
__device__ __forceinline__ int weight_of(u64 entry) { return (u32)entry >> CLASS_BITS; }
__device__ __forceinline__ int class_of(u64 entry) { return entry & ((1 << CLASS_BITS) - 1); }
