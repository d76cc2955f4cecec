// A thread takes one row through all the trees, since a float sum depends on its order. It keeps
// this many of the outputs in registers, and walks again for the next.
constexpr int OUTPUTS_AT_ONCE = 12;

extern "C" __global__ void sum_leaf_values(
    i64 n_rows, i64 n_trees, const u8* __restrict__ bins, i64 n_columns, const Node* __restrict__ nodes,
    const i64* __restrict__ node_offsets, const float* __restrict__ values,
    const i64* __restrict__ value_offsets, i64 n_outputs, float* __restrict__ scores) {
    FOR_EACH_CELL(row, n_rows) {
        for (i64 first = 0; first < n_outputs; first += OUTPUTS_AT_ONCE) {
            float sums[OUTPUTS_AT_ONCE] = {};
            for (i64 tree = 0; tree < n_trees; ++tree) {
                const int link = walk(nodes + node_offsets[tree], bins + row * n_columns).link;
                const float* leaf = values + (value_offsets[tree] + link) * n_outputs + first;
#pragma unroll
                for (int k = 0; k < OUTPUTS_AT_ONCE; ++k) {
                    if (first + k < n_outputs) sums[k] += leaf[k];
                }
            }
#pragma unroll
            for (int k = 0; k < OUTPUTS_AT_ONCE; ++k) {
                if (first + k < n_outputs) scores[row * n_outputs + first + k] = sums[k];
            }
        }
    }
}
