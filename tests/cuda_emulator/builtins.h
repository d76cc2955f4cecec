// CUDA's built-ins in plain C++. Overloads follow CUDA's, so a call that NVRTC refuses fails here.
#pragma once
#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
// Other fibers write through the same pointers during a barrier, which restrict would rule out.
#define __restrict__
// Unlike static, thread_local may follow extern. All fibers run on one host thread and share it.
#define __shared__ thread_local
#define dynamic_shared (*emu_dynamic_shared)

typedef decltype(sizeof 0) size_t;
constexpr int warpSize = 32;

#define EMU_VECTORS(name, T)                                          \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };          \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }        \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMU_VECTORS(int, int)
EMU_VECTORS(uint, unsigned)
EMU_VECTORS(uchar, unsigned char)
EMU_VECTORS(float, float)

namespace emu {

using i64 = long long;
using u64 = unsigned long long;

template <class To, class From>
To bits_as(From from) {
    To to = 0;
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T>
T read_lane(Site site, unsigned mask, T value, int source) {
    return bits_as<T>(meet_warp(site, mask, bits_as<u64>(value))[source]);
}

// Unary plus promotes narrow integers to int, as CUDA's overloads do.
template <class T>
auto shfl(Site site, unsigned mask, T value, int source, int width = 32) {
    return read_lane(site, mask, +value, (lane & -width) | (source & (width - 1)));
}
template <class T>
auto shfl_up(Site site, unsigned mask, T value, unsigned delta, int width = 32) {
    int source = lane - int(delta % 32);
    return read_lane(site, mask, +value, source < (lane & -width) ? lane : source);
}
template <class T>
auto shfl_down(Site site, unsigned mask, T value, unsigned delta, int width = 32) {
    int source = lane + int(delta % 32);
    return read_lane(site, mask, +value, source > (lane | (width - 1)) ? lane : source);
}
template <class T>
auto shfl_xor(Site site, unsigned mask, T value, int flip, int width = 32) {
    int source = lane ^ (flip & 31);
    return read_lane(site, mask, +value, source > (lane | (width - 1)) ? lane : source);
}

inline unsigned lanes_holding(const u64* values, u64 wanted) {
    unsigned lanes = 0;
    for (int i = 0; i < 32; ++i) lanes |= unsigned(values[i] == wanted) << i;
    return lanes;
}
inline unsigned ballot(Site site, unsigned mask, int predicate) {
    return lanes_holding(meet_warp(site, mask, predicate != 0), 1);
}
template <class T>
unsigned match_any(Site site, unsigned mask, T value) {
    u64 bits = bits_as<u64>(+value);
    return lanes_holding(meet_warp(site, mask, bits), bits);
}
inline void syncwarp(Site site, unsigned mask = ~0u) { meet_warp(site, mask, 0); }

// CUDA's conversion intrinsics saturate. Converting NaN is a mistake, left to the sanitizer.
template <class T>
T saturate(double value, T lowest, T highest) {
    return value <= double(lowest) ? lowest : value >= double(highest) ? highest : T(value);
}

}  // namespace emu

#define EMU_QUOTE(x) #x
#define EMU_TEXT(x) EMU_QUOTE(x)
#define EMU_SITE(name) (emu::Site{name " at " __FILE__ ":" EMU_TEXT(__LINE__), __COUNTER__})

#define __syncthreads() ((void)emu::meet_block(EMU_SITE("__syncthreads"), false))
#define __syncthreads_count(p) emu::meet_block(EMU_SITE("__syncthreads_count"), int(p))
#define __syncthreads_or(p) int(emu::meet_block(EMU_SITE("__syncthreads_or"), int(p)) != 0)
#define __syncthreads_and(p) int(emu::meet_block(EMU_SITE("__syncthreads_and"), !int(p)) == 0)
#define __syncwarp(...) emu::syncwarp(EMU_SITE("__syncwarp"), ##__VA_ARGS__)
#define __shfl_sync(...) emu::shfl(EMU_SITE("__shfl_sync"), __VA_ARGS__)
#define __shfl_up_sync(...) emu::shfl_up(EMU_SITE("__shfl_up_sync"), __VA_ARGS__)
#define __shfl_down_sync(...) emu::shfl_down(EMU_SITE("__shfl_down_sync"), __VA_ARGS__)
#define __shfl_xor_sync(...) emu::shfl_xor(EMU_SITE("__shfl_xor_sync"), __VA_ARGS__)
#define __ballot_sync(...) emu::ballot(EMU_SITE("__ballot_sync"), __VA_ARGS__)
#define __any_sync(...) int(emu::ballot(EMU_SITE("__any_sync"), __VA_ARGS__) != 0)
#define __all_sync(...) int(emu::ballot(EMU_SITE("__all_sync"), __VA_ARGS__) == ~0u)
#define __match_any_sync(...) emu::match_any(EMU_SITE("__match_any_sync"), __VA_ARGS__)

inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap() { emu::fail("__trap"); }
template <class T>
T __ldg(const T* address) { return *address; }

#define EMU_MIN_MAX(Result, A, B)                         \
    inline Result min(A a, B b) { return a < b ? a : b; } \
    inline Result max(A a, B b) { return a > b ? a : b; }
#define EMU_INTEGER(T)                        \
    EMU_MIN_MAX(T, T, T)                      \
    EMU_MIN_MAX(unsigned T, unsigned T, T)    \
    EMU_MIN_MAX(unsigned T, T, unsigned T)    \
    EMU_MIN_MAX(unsigned T, unsigned T, unsigned T) \
    inline T abs(T a) { return a < 0 ? -a : a; }
EMU_INTEGER(int)
EMU_INTEGER(long)
EMU_INTEGER(long long)

#define EMU_MATH_1(name)                              \
    extern "C" float name##f(float) noexcept;         \
    extern "C" double name(double) noexcept;          \
    inline float name(float a) { return name##f(a); }
#define EMU_MATH_2(name)                              \
    extern "C" float name##f(float, float) noexcept;  \
    extern "C" double name(double, double) noexcept;  \
    inline float name(float a, float b) { return name##f(a, b); }
EMU_MATH_1(exp) EMU_MATH_1(exp2) EMU_MATH_1(expm1) EMU_MATH_1(log) EMU_MATH_1(log2)
EMU_MATH_1(log1p) EMU_MATH_1(sqrt) EMU_MATH_1(tanh) EMU_MATH_1(lgamma) EMU_MATH_1(fabs)
EMU_MATH_1(floor) EMU_MATH_1(ceil) EMU_MATH_1(rint) EMU_MATH_1(round) EMU_MATH_1(trunc)
EMU_MATH_2(fmin) EMU_MATH_2(fmax) EMU_MATH_2(pow) EMU_MATH_2(copysign)
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double fma(double, double, double) noexcept;

#define EMU_REAL(T, letter)                                        \
    inline T min(T a, T b) { return fmin(a, b); }                  \
    inline T max(T a, T b) { return fmax(a, b); }                  \
    inline T abs(T a) { return fabs(a); }                          \
    inline bool isnan(T a) { return __builtin_isnan(a); }          \
    inline bool isinf(T a) { return __builtin_isinf(a); }          \
    inline bool isfinite(T a) { return __builtin_isfinite(a); }    \
    inline T __##letter##add_rn(T a, T b) { return a + b; }        \
    inline T __##letter##sub_rn(T a, T b) { return a - b; }        \
    inline T __##letter##mul_rn(T a, T b) { return a * b; }        \
    inline T __##letter##div_rn(T a, T b) { return a / b; }        \
    inline T __##letter##sqrt_rn(T a) { return sqrt(a); }          \
    inline int __##T##2int_rz(T a) { return emu::saturate(a, -__INT_MAX__ - 1, __INT_MAX__); } \
    inline unsigned __##T##2uint_rz(T a) { return emu::saturate(a, 0u, ~0u); }                 \
    inline emu::u64 __##T##2ull_rz(T a) { return emu::saturate(a, 0ull, ~0ull); }              \
    inline emu::i64 __##T##2ll_rz(T a) {                                                       \
        return emu::saturate(a, -__LONG_LONG_MAX__ - 1, __LONG_LONG_MAX__);                    \
    }                                                              \
    inline int __##T##2int_rn(T a) { return __##T##2int_rz(rint(a)); }      \
    inline emu::i64 __##T##2ll_rn(T a) { return __##T##2ll_rz(rint(a)); }   \
    inline T __int2##T##_rn(int a) { return T(a); }                \
    inline T __uint2##T##_rn(unsigned a) { return T(a); }          \
    inline T __ll2##T##_rn(emu::i64 a) { return T(a); }            \
    inline T __ull2##T##_rn(emu::u64 a) { return T(a); }
EMU_REAL(float, f)
EMU_REAL(double, d)
inline float __double2float_rn(double a) { return float(a); }
#define __expf(a) expf(a)
#define __logf(a) logf(a)

inline float __fdividef(float a, float b) { return a / b; }
inline unsigned __float_as_uint(float a) { return emu::bits_as<unsigned>(a); }
inline int __float_as_int(float a) { return emu::bits_as<int>(a); }
inline float __uint_as_float(unsigned a) { return emu::bits_as<float>(a); }
inline float __int_as_float(int a) { return emu::bits_as<float>(a); }
inline emu::i64 __double_as_longlong(double a) { return emu::bits_as<emu::i64>(a); }
inline double __longlong_as_double(emu::i64 a) { return emu::bits_as<double>(a); }

inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(emu::u64 a) { return __builtin_popcountll(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __ffsll(emu::i64 a) { return __builtin_ffsll(a); }
inline int __clz(int a) { return a ? __builtin_clz(a) : 32; }
inline int __clzll(emu::i64 a) { return a ? __builtin_clzll(a) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return emu::u64(a) * b >> 32; }
inline emu::u64 __umul64hi(emu::u64 a, emu::u64 b) { return (unsigned __int128)a * b >> 64; }

// Fibers switch only where they wait, so a plain update is atomic.
#define EMU_ATOMIC(name, T, update)                        \
    inline T atomic##name(T* address, T value) {           \
        T old = *address;                                  \
        *address = T(update);                              \
        return old;                                        \
    }
#define EMU_INTEGER_ATOMICS(T)                             \
    EMU_ATOMIC(Add, T, emu::u64(old) + emu::u64(value))    \
    EMU_ATOMIC(Min, T, min(old, value))                    \
    EMU_ATOMIC(Max, T, max(old, value))                    \
    EMU_ATOMIC(And, T, old & value)                        \
    EMU_ATOMIC(Or, T, old | value)                         \
    EMU_ATOMIC(Xor, T, old ^ value)                        \
    EMU_ATOMIC(Exch, T, value)                             \
    inline T atomicCAS(T* address, T expected, T value) {  \
        return atomicExch(address, *address == expected ? value : *address); \
    }
EMU_INTEGER_ATOMICS(int)
EMU_INTEGER_ATOMICS(unsigned)
EMU_INTEGER_ATOMICS(emu::u64)
EMU_ATOMIC(Sub, int, unsigned(old) - unsigned(value))
EMU_ATOMIC(Sub, unsigned, old - value)
EMU_ATOMIC(Min, emu::i64, min(old, value))
EMU_ATOMIC(Max, emu::i64, max(old, value))
EMU_ATOMIC(Add, float, old + value)
EMU_ATOMIC(Add, double, old + value)
EMU_ATOMIC(Exch, float, value)
