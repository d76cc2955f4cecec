extern "C" __global__ void probe(i64 value, i64* result) { *result = value + 1; }
