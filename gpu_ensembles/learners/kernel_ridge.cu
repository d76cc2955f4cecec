// A squared distance that comes from a matrix product, |a|^2 + |b|^2 - 2 a.b, has an error in
// proportion to the norms. Where it is small beside them, it is summed again from the differences.
constexpr float NEAR = 0.03f;

extern "C" __global__ void refine_distances(
    i64 n_rows, i64 n_centres, i64 n_features, const float* __restrict__ rows,
    const float* __restrict__ centres, float* __restrict__ distances) {
    // Each row and centre is its features, its squared norm and a one, as in as_left_factor.
    const i64 width = n_features + 2;
    FOR_EACH_CELL(cell, n_rows * n_centres) {
        const float* row = rows + cell / n_centres * width;
        const float* centre = centres + cell % n_centres * width;
        if (distances[cell] >= NEAR * row[n_features]) continue;
        float sum = 0;
        for (i64 k = 0; k < n_features; ++k) sum += (row[k] - centre[k]) * (row[k] - centre[k]);
        distances[cell] = sum;
    }
}
