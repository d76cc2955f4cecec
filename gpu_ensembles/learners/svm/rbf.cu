extern "C" __global__ void apply_kernel(
    i64 n_vectors, i64 n_rows, const float* __restrict__ levels, float* __restrict__ exponents) {
    FOR_EACH_CELL(cell, n_vectors * n_rows) {
        exponents[cell] = shifted_kernel(exponents[cell]) - levels[cell % n_rows];
    }
}
