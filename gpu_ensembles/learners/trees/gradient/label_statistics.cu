constexpr u8 NEUTRAL_BIN = 128;

// Rows vary fastest, so the whole card searches one pair's keys at a time.
extern "C" __global__ void look_up_statistics(
    i64 n_rows, i64 n_pairs, const u32* __restrict__ bits, const i64* __restrict__ pairs,
    const u64* __restrict__ keys, const i64* __restrict__ offsets, const u8* __restrict__ bins,
    i64 n_classes, u8* __restrict__ result) {
    FOR_EACH_CELL(cell, n_rows * n_pairs) {
        const i64 pair = cell / n_rows, row = cell - pair * n_rows, first = offsets[pair];
        const u64 wanted = (u64)bits[pairs[2 * pair] * n_rows + row] << 32 | bits[pairs[2 * pair + 1] * n_rows + row];
        const i64 place = first + count_at_most(keys + first + 1, offsets[pair + 1] - first - 1, wanted);
        for (i64 k = 0; k < n_classes; ++k) {
            result[(row * n_pairs + pair) * n_classes + k] = keys[place] == wanted ? bins[place * n_classes + k] : NEUTRAL_BIN;
        }
    }
}
