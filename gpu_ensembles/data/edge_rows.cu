// The twin of edge_rows.py. Threads only ever store a 1, so their order does not matter.

constexpr int N_INTERVALS = 256;
constexpr int OUTSIDE = N_INTERVALS, MISSING = N_INTERVALS + 1, N_SLOTS = N_INTERVALS + 2;

extern "C" __global__ void mark_unseen(
    i64 n_rows, i64 n_columns, const real* __restrict__ values, i64 row_step, i64 column_step,
    const double* __restrict__ ranges, u8* slots, const double* __restrict__ few,
    const i64* __restrict__ starts, i64 learns, u8* marks) {
    FOR_EACH_CELL(cell, n_rows * n_columns) {
        const i64 row = row_step == 1 ? cell % n_rows : cell / n_columns;
        const i64 column = row_step == 1 ? cell / n_rows : cell % n_columns;
        const double value = widened(values[row * row_step + column * column_step]);
        const double low = ranges[2 * column], high = ranges[2 * column + 1];
        const double width = high / 2 - low / 2;
        const double scale = (N_INTERVALS - 1) / (width > 1e-300 ? width : 1e-300);
        int slot = value == value ? OUTSIDE : MISSING;
        if (low <= value && value <= high) {
            const i64 start = starts[column], n_few = starts[column + 1] - start;
            if (n_few == 0 || few[start + count_at_most(few + start, n_few, value) - 1] == value) {
                slot = (int)((value / 2 - low / 2) * scale + 0.5);
            }
        }
        u8& is_known = slots[column * N_SLOTS + slot];
        if (is_known) continue;
        marks[row] = 1;
        if (learns) is_known = 1;
    }
}
