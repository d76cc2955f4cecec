// exp(x) - 1 for x up to 0; see rbf.py.
__device__ __forceinline__ float shifted_kernel(float exponent) {
    return expm1f(fminf(exponent, 0.0f));
}
