// The twins of emphasis.py: a thread for each chain and row.

constexpr int LOG_BITS = 24;
constexpr int SHAPE_BITS = 16;
constexpr int POWER_TABLE_BITS = 12;
constexpr int WEIGHT_BITS = 31;

extern "C" __global__ void emphasise(
    i64 n_rows, i64 n_chains, const short* __restrict__ predictions, const i64* __restrict__ exponents,
    const i64* __restrict__ logs, const i64* __restrict__ priors, i64 n_classes,
    u32* __restrict__ vote_counts, int2* __restrict__ leads, i64* __restrict__ log_weights) {
    FOR_EACH_CELL(cell, n_rows * n_chains) {
        const int votes = ++vote_counts[cell * n_classes + predictions[cell]];
        int2 lead = leads[cell];
        if (votes > lead.x) {
            lead.x = votes;
        } else {
            lead.y = max(lead.y, votes);
        }
        leads[cell] = lead;
        const i64 spread = logs[lead.x + 1] + logs[lead.y + 1] - 2 * logs[lead.x + lead.y + 2];
        log_weights[cell] = priors[cell] + (exponents[cell / n_rows] * spread >> SHAPE_BITS);
    }
}

extern "C" __global__ void exponentiate(
    i64 n_rows, i64 n_chains, const i64* __restrict__ log_weights, const i64* __restrict__ peaks,
    const i64* __restrict__ powers, i64* __restrict__ weights) {
    FOR_EACH_CELL(cell, n_rows * n_chains) {
        const i64 drop = (peaks[cell / n_rows] - log_weights[cell]) >> (LOG_BITS - POWER_TABLE_BITS);
        const i64 halvings = drop >> POWER_TABLE_BITS;
        const i64 power = powers[drop & ((1 << POWER_TABLE_BITS) - 1)];
        weights[cell] = halvings > WEIGHT_BITS ? 0 : power >> halvings;
    }
}
