// The twins of closeness.py: a thread for each pair of rows.
constexpr double APART = 0.6, IGNORED_WEIGHT = 0.002;

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ff0000000000000ll); }

__device__ __forceinline__ double cell_at(const real* values, i64 position) {
    const double value = widened(values[position]);
    return value == value ? value : infinity();
}

__device__ __forceinline__ double term_of(double first, double second, double inverse_scale) {
    return first == second ? 0 : fabs(first - second) * inverse_scale;
}

__device__ i64 count_below(const double* ordered, i64 length, double limit, bool or_equal) {
    i64 place = 0;
    for (; length > 0; length >>= 1) {
        const i64 half = (length + 1) >> 1;
        const double value = ordered[place + half - 1];
        if (or_equal ? value <= limit : value < limit) place += half;
    }
    return place;
}

extern "C" __global__ void measure_distances(
    i64 n_pairs, i64 n_columns, const real* __restrict__ values, i64 row_step, i64 column_step,
    const i64* __restrict__ rows, const double* __restrict__ inverse_scales,
    const double* __restrict__ weights, i64 max_apart, i64 n_ignored,
    float* __restrict__ distances) {
    FOR_EACH_CELL(pair, n_pairs) {
        const i64 one = rows[2 * pair] * row_step, other = rows[2 * pair + 1] * row_step;
        double total = 0, largest = 0, second = 0;
        i64 n_apart = 0;
        for (i64 column = 0; column < n_columns; ++column) {
            const i64 offset = column * column_step;
            double term = term_of(cell_at(values, one + offset), cell_at(values, other + offset),
                                  inverse_scales[column]);
            n_apart += term > APART;
            if (n_apart > max_apart) break;
            term = fmin(term, 1.0) * weights[column];
            total += term;
            second = fmax(second, fmin(largest, term));
            largest = fmax(largest, term);
        }
        const double ignored = (n_ignored > 0) * largest + (n_ignored > 1) * second;
        const double distance =
            (total - ignored) / (n_columns - n_ignored) + IGNORED_WEIGHT * ignored;
        distances[pair] = n_apart <= max_apart ? distance : infinity();
    }
}

extern "C" __global__ void weigh_evidence(
    i64 n_pairs, i64 n_columns, const real* __restrict__ values, i64 row_step, i64 column_step,
    const i64* __restrict__ rows, const double* __restrict__ inverse_scales,
    const double* __restrict__ resolutions, const double* __restrict__ penalties,
    const double* __restrict__ sample, i64 n_sampled, i64 max_apart, float* __restrict__ evidence) {
    FOR_EACH_CELL(pair, n_pairs) {
        double bits = 0;
        i64 n_apart = 0;
        for (i64 column = 0; column < n_columns; ++column) {
            const double one = cell_at(values, rows[2 * pair] * row_step + column * column_step);
            const double other =
                cell_at(values, rows[2 * pair + 1] * row_step + column * column_step);
            const double term = term_of(one, other, inverse_scales[column]);
            if (term > APART) {
                bits -= penalties[column];
                ++n_apart;
                continue;
            }
            const double* ordered = sample + column * n_sampled;
            const double reach = term ? 1.5 * fabs(one - other) : 0;
            const i64 count = count_below(ordered, n_sampled, fmax(one, other) + reach, true) -
                              count_below(ordered, n_sampled, fmin(one, other) - reach, false);
            double chance = fmax((double)count, 1.0) / n_sampled;
            if (count <= 2 + n_sampled / 100)
                chance = fmin(chance, fmax(2 * term, resolutions[column]));
            bits -= log2(chance);
        }
        evidence[pair] = n_apart <= max_apart ? bits : -infinity();
    }
}
