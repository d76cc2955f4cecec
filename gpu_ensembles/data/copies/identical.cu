// The twin of identical.py: a thread for each row.
extern "C" __global__ void hash_rows(i64 n_rows, i64 n_columns, const real* __restrict__ values,
                                     i64 row_step, i64 column_step, u64* __restrict__ hashes) {
    constexpr u64 INFINITY_BITS = 0x7ff0000000000000ull;
    FOR_EACH_CELL(row, n_rows) {
        u64 total = 0;
        for (i64 column = 0; column < n_columns; ++column) {
            const double value = widened(values[row * row_step + column * column_step]);
            const u64 bits = value == 0 ? 0 : __double_as_longlong(value);
            total += random_bits(value == value ? bits : INFINITY_BITS, column);
        }
        hashes[row] = total;
    }
}
