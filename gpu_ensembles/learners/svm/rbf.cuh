// exp(x) - 1 for x up to 0; see rbf.py.
__device__ __forceinline__ float shifted_kernel(float exponent) {
    // The hardware's exponential is quick, but next to zero the subtraction would lose its digits.
    const float x = fminf(exponent, 0.0f);
    const float series = x * fmaf(x, fmaf(x, fmaf(x, fmaf(x, 1.0f / 120, 1.0f / 24), 1.0f / 6), 0.5f), 1.0f);
    return x > -0.125f ? series : __expf(x) - 1.0f;
}
