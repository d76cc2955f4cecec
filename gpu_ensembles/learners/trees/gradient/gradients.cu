// The twins of gradients.py. Every float operation has the same operands, in the same order.

__device__ __forceinline__ float exp_of_negative(float x) {
    x = x > -30.f ? x : -30.f;
    const int n = (int)(x * 1.44269504f - 0.5f);
    const float r = x - (float)n * 0.693147181f;
    const float tail = (float)(1. / 6) + r * ((float)(1. / 24) + r * (float)(1. / 120));
    return (1.f + r * (1.f + r * (0.5f + r * tail))) * __int_as_float((n + 127) << 23);
}

__device__ __forceinline__ float log_of(float x) {
    const int bits = __float_as_int(x), n = (bits - 0x3f3504f3) >> 23;
    const float mantissa = __int_as_float(bits - n * (1 << 23));
    const float z = (mantissa - 1.f) / (mantissa + 1.f);
    return (float)n * 0.693147181f + z * (2.f + z * z * ((float)(2. / 3) + z * z * (float)(2. / 5)));
}

// One row's place in the arrays that have a tile for each output.
struct Row {
    const float* scores;
    int* gradients;
    int importance;

    __device__ void store(i64 output, float gradient, float hessian) {
        gradients[2 * output * TILE] = (int)gradient;
        gradients[(2 * output + 1) * TILE] = (int)hessian;
        importance += abs((int)gradient) + (int)hessian;
    }
};

// These two return the likelihood of the label. `given` is its column of the noise matrix.
__device__ __forceinline__ float two_classes(Row& row, const float* given, float weight) {
    const float score = *row.scores, odds = exp_of_negative(-fabsf(score));
    const float first = score > 0.f ? odds : 1.f, second = score > 0.f ? 1.f : odds;
    const float inverse = 1.f / (first + second), joint = second * given[2];
    const float evidence = first * given[0] + joint, p = second * inverse;
    row.store(0, (p - joint / evidence) * weight, p * (first * inverse) * weight);
    return evidence * inverse;
}

__device__ __forceinline__ float many_classes(Row& row, const float* given, float weight, i64 n_classes) {
    float top = *row.scores, total = 0.f, evidence = 0.f;
    for (i64 k = 1; k < n_classes; ++k) top = fmaxf(top, row.scores[k * TILE]);
    for (i64 k = 0; k < n_classes; ++k) {
        const float odds = exp_of_negative(row.scores[k * TILE] - top);
        total += odds;
        evidence += odds * given[k * n_classes];
    }
    const float inverse = 1.f / total, inverse_evidence = 1.f / evidence;
    for (i64 k = 0; k < n_classes; ++k) {
        const float odds = exp_of_negative(row.scores[k * TILE] - top), p = odds * inverse;
        row.store(k, (p - odds * given[k * n_classes] * inverse_evidence) * weight, p * (1.f - p) * weight);
    }
    return evidence * inverse;
}

extern "C" __global__ void __launch_bounds__(TILE) update_gradients(
    i64 n_tiles, i64 width, i64 n_outputs, const short* __restrict__ labels,
    const float* __restrict__ weights, const u8* __restrict__ folds, const u8* __restrict__ held_out_folds,
    const float* __restrict__ matrix, const u8* __restrict__ leaves, const float* __restrict__ values,
    float* scores, int* __restrict__ gradients, int* __restrict__ importances, i64* totals) {
    __shared__ i64 by_warp[2][TILE / WARP];
    FOR_EACH_ITEM_AND_CHAIN(tile, chain, n_tiles, width) {
        const i64 place = tile * TILE + threadIdx.x, own = task * TILE + threadIdx.x;
        float* row_scores = scores + task * n_outputs * TILE + threadIdx.x;
        const float* leaf = values + chain * n_outputs * MAX_LEAVES + leaves[own];
        for (i64 k = 0; k < n_outputs; ++k) row_scores[k * TILE] += leaf[k * MAX_LEAVES];

        Row row = {row_scores, gradients + task * n_outputs * 2 * TILE + threadIdx.x, 0};
        const float weight = weights[place] * UNIT;
        const float in_bag = folds[place] == held_out_folds[chain] ? 0.f : weight;
        const float* given = matrix + labels[place];
        const float likelihood =
            n_outputs == 1 ? two_classes(row, given, in_bag) : many_classes(row, given, in_bag, n_outputs);
        importances[own] = row.importance;

        const i64 importance = warp_sum((i64)row.importance);
        const i64 loss = warp_sum(-(i64)(int)(log_of(likelihood) * (weight - in_bag)));
        if (lane_index() == 0) {
            by_warp[IMPORTANCE][threadIdx.x / WARP] = importance;
            by_warp[LOSS][threadIdx.x / WARP] = loss;
        }
        __syncthreads();
        if (threadIdx.x < 2) {
            i64 sum = 0;
            for (int warp = 0; warp < TILE / WARP; ++warp) sum += by_warp[threadIdx.x][warp];
            atomic_add(totals + chain * N_TOTALS + threadIdx.x, sum);
        }
        __syncthreads();
    }
}
