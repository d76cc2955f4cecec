extern "C" __global__ void count_predictions(
    i64 n_rows, i64 n_members, const short* __restrict__ predictions,
    const u32* __restrict__ votes, i64 n_classes, const int* __restrict__ draws, i64 n_units,
    const int* __restrict__ units, u32* __restrict__ vote_counts) {
    FOR_EACH_CELL(cell, n_rows * n_members) {
        const i64 member = cell / n_rows, row = cell - member * n_rows;
        if (n_units && draws[member * n_units + units[row]]) continue;
        atomicAdd(&vote_counts[row * n_classes + predictions[cell]], votes[member]);
    }
}
