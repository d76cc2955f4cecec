// The twin of neighbours.py: a thread for each row.
constexpr int DIGIT_BITS = 3;

extern "C" __global__ void grid_keys(i64 n_rows, i64 n_terms, const real* __restrict__ values,
                                     i64 row_step, i64 column_step,
                                     const i64* __restrict__ columns,
                                     const i64* __restrict__ places,
                                     const double* __restrict__ factors,
                                     const double* __restrict__ shifts, u64* __restrict__ keys) {
    FOR_EACH_CELL(row, n_rows) {
        u64 key = 0;
        for (i64 term = 0; term < n_terms; ++term) {
            const double value = widened(values[row * row_step + columns[term] * column_step]);
            const double scaled = value * factors[term] + shifts[term];
            const i64 cell = fabs(scaled) < 0x1p62 ? (i64)floor(scaled) : 1ll << 62;
            key ^= random_bits(cell, term) >> (64 - DIGIT_BITS) << places[term];
        }
        keys[row] = key;
    }
}
