// The twins of draws.py.

constexpr int TILE = 2048;
constexpr int SHUFFLE_ROUNDS = 8;

__device__ i64 shuffled(u64 key, i64 position, i64 size) {
    int half_bits = 3;
    while (1ll << 2 * half_bits < size) ++half_bits;
    const i64 mask = (1ll << half_bits) - 1;
    do {
        i64 high = position >> half_bits, low = position & mask;
        for (i64 step = 0; step < SHUFFLE_ROUNDS; ++step) {
            const i64 mixed = high ^ (random_bits(key, step << 32 | low) & mask);
            high = low;
            low = mixed;
        }
        position = high << half_bits | low;
    } while (position >= size);
    return position;
}

// A thread for each draw. Neighbours work on one member, whose counters stay in the L2 cache.
extern "C" __global__ void draw_units(
    i64 n_members, i64 n_draws, const u64* __restrict__ keys, i64 n_units, i64 n_drawable,
    i64 replace, const i64* __restrict__ cumulative, i64 n_cumulative, i64 step,
    int* __restrict__ draws) {
    FOR_EACH_CELL(cell, n_members * n_draws) {
        const i64 member = cell / n_draws, draw = cell - member * n_draws;
        const u64 key = keys[member];
        i64 unit;
        if (!replace) {
            unit = n_draws == n_drawable ? draw : shuffled(key, draw, n_drawable);
        } else if (n_cumulative) {
            const i64* sums = cumulative + member * step;
            const i64 before = sums > cumulative ? sums[-1] : 0;
            const i64 tick = before + below(random_bits(key, draw), sums[n_drawable - 1] - before);
            unit = count_at_most(sums, n_drawable, tick);
        } else {
            unit = below(random_bits(key, draw), n_drawable);
        }
        atomicAdd(&draws[member * n_units + unit], 1);
    }
}

// One member's transformer of one tile of rows.
struct Tile {
    i64 first_row, end_row;
    const int *counts, *units, *scales;

    __device__ Tile(i64 tile, i64 n_rows, i64 n_units, const int* draws, const int* units,
                    i64 has_units, const int* scales, i64 has_scales)
        : units(has_units ? units : nullptr), scales(has_scales ? scales : nullptr) {
        const i64 tiles_each = (n_rows + TILE - 1) / TILE;
        counts = draws + tile / tiles_each * n_units;
        first_row = tile % tiles_each * TILE;
        end_row = first_row + TILE < n_rows ? first_row + TILE : n_rows;
    }

    __device__ i64 sample_weight(i64 row) const {
        if (row >= end_row) return 0;
        const i64 count = counts[units ? units[row] : row];
        return scales ? count * scales[row] : count;
    }
};

// A warp for each tile, here and below.
extern "C" __global__ void count_sampled(
    i64 n_tiles, i64 warp, i64 n_rows, i64 n_units, const int* draws, const int* units,
    i64 has_units, const int* scales, i64 has_scales, i64* __restrict__ sizes) {
    FOR_EACH_CELL(cell, n_tiles * WARP) {
        const Tile tile(cell / WARP, n_rows, n_units, draws, units, has_units, scales, has_scales);
        int size = 0;
        for (i64 row = tile.first_row + lane_index(); row < tile.end_row; row += WARP) {
            size += tile.sample_weight(row) > 0;
        }
        size = warp_sum(size);
        if (lane_index() == 0) sizes[cell / WARP] = size;
    }
}

extern "C" __global__ void gather_sampled(
    i64 n_tiles, i64 warp, i64 n_rows, i64 n_units, const int* draws, const int* units,
    i64 has_units, const int* scales, i64 has_scales, const int* __restrict__ labels,
    const i64* __restrict__ starts, u64* __restrict__ entries) {
    FOR_EACH_CELL(cell, n_tiles * WARP) {
        const Tile tile(cell / WARP, n_rows, n_units, draws, units, has_units, scales, has_scales);
        i64 place = starts[cell / WARP];
        for (i64 first = tile.first_row; first < tile.end_row; first += WARP) {
            const i64 row = first + lane_index(), weight = tile.sample_weight(row);
            const u32 drawn = __ballot_sync(ALL_LANES, weight > 0);
            if (weight > 0) entries[place + rank_among(drawn)] = pack_entry(row, weight, labels[row]);
            place += __popc(drawn);
        }
    }
}
