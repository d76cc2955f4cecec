// The twin of products.py: a thread for each cell of the result, so a warp reads adjacent factors.
extern "C" __global__ void multiply_sparse(i64 n_rows, i64 width, const i64* __restrict__ starts,
                                           const u32* __restrict__ columns,
                                           const float* __restrict__ values,
                                           const float* __restrict__ factors,
                                           float* __restrict__ result) {
    FOR_EACH_CELL(cell, n_rows * width) {
        const i64 row = cell / width, output = cell % width;
        float total = 0;
        for (i64 entry = starts[row]; entry < starts[row + 1]; ++entry)
            total += values[entry] * factors[columns[entry] * width + output];
        result[cell] = total;
    }
}
