"""The emulator computes what CUDA documents, and each of its checks fires."""

import inspect
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cuda_emulator import (
    CompileException,
    KernelFault,
    LaunchError,
    StreamError,
    emulated_cupy,
    names,
)
from tests.cuda_emulator.nvrtc import compile_for

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="needs Linux and g++"
)

OPTIONS = ("-DVALUE=float", "-DTHREADS=64", "--fmad=false", "--std=c++17")
SOURCE = r"""
typedef long long i64;
typedef unsigned long long u64;
#define ALL 0xffffffffu
struct Task { int a, b, c, d; };
extern __shared__ int dynamic_shared[];

template <class T> __device__ __forceinline__ void shuffles(const T* in, T* out, int width) {
    int t = threadIdx.y * blockDim.x + threadIdx.x;
    out[t] = __shfl_sync(ALL, in[t], 37, width);
    out[64 + t] = __shfl_up_sync(ALL, in[t], 3, width);
    out[128 + t] = __shfl_down_sync(ALL, in[t], 3, width);
    out[192 + t] = __shfl_xor_sync(ALL, in[t], 9, width);
}
extern "C" __global__ void shuffle_int32(const int* in, int* out, int w) { shuffles(in, out, w); }
extern "C" __global__ void shuffle_int64(const i64* in, i64* out, int w) { shuffles(in, out, w); }
extern "C" __global__ void shuffle_float32(float* in, float* out, int w) { shuffles(in, out, w); }
extern "C" __global__ void shuffle_float64(double* in, double* out, int w) { shuffles(in, out, w); }

extern "C" __global__ void vote(const int* __restrict__ in, unsigned* out) {
    int t = threadIdx.x;
    out[t] = __ballot_sync(ALL, in[t]);
    out[96 + t] = __any_sync(ALL, in[t]);
    out[192 + t] = __all_sync(ALL, in[t]);
    out[288 + t] = __match_any_sync(ALL, in[t]);
    out[384 + t] = 2 * __syncthreads_or(t == 70) + __syncthreads_or(0);
}

extern "C" __global__ void arithmetic(i64* out, float huge) {
    i64 results[] = {__popc(0xf0f0u), __ffs(0), __ffs(8), __clz(0), __clz(1), __clzll(1),
                     __umulhi(1u << 31, 6), (i64)__umul64hi(1ull << 63, 6), __float_as_uint(1.f),
                     __float2ll_rz(-2.7f), __float2ll_rz(huge), (i64)__ll2float_rn(16777217),
                     min(-1, 1u), (i64)fminf(__uint_as_float(0x7fc00000u), 2.f)};
    for (int i = 0; i < 14; ++i) out[i] = results[i];
}

extern "C" __global__ void reverse(int* out, bool barrier) {
    __shared__ int cells[THREADS];
    cells[threadIdx.x] = threadIdx.x;
    if (barrier) __syncthreads();
    out[blockIdx.x * THREADS + threadIdx.x] = cells[THREADS - 1 - threadIdx.x];
}

extern "C" __global__ void arrival(int* counter, int* out) {
    out[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] = atomicAdd(counter, 1);
}

extern "C" __global__ void leftovers(int2* out) {
    __shared__ int cell;
    out[blockIdx.x] = make_int2(cell, dynamic_shared[0]);
    cell = dynamic_shared[0] = 0;
}

extern "C" __global__ void __launch_bounds__(2 * (THREADS)) put(VALUE* out, i64 at, VALUE value) {
    out[at] = value;
}

extern "C" __global__ void structs(const Task* tasks, int2* out, int n) {
    for (int i = 0; i < n; ++i) out[i] = make_int2(tasks[i].a, tasks[i].d);
}

extern "C" __global__ void misbehave(volatile int* out, int how, int one) {
    __shared__ int cells[4];
    int t = threadIdx.x;
    if (how == 0 && t != 5) __ballot_sync(ALL, 1);
    if (how == 1) { if (t & 1) __syncwarp(); else __syncwarp(); }
    if (how == 2 && t < 32) __syncthreads();
    if (how == 3) { if (t < 32) __syncthreads(); else __syncthreads(); }
    if (how == 4) { if (t & 1) __syncthreads(); else __syncwarp(); }
    if (how == 5) __syncwarp(0xffff);
    if (how == 6) dynamic_shared[one] = 0;
    if (how == 7) out[0] = dynamic_shared[100];
    if (how == 8) out[0] = cells[3 + one];
    if (how == 9) out[0] = 1u << (31 + one);
    if (how == 10) out[0] = 0x7fffffff + one;
    if (how == 11) out[0] = t / (one - 1);
    if (how == 12) out[0] = *(i64*)(out + one);
    if (how == 13) out[0] = (int)(1e20f * one);
}

extern "C" __global__ void spin(volatile int* flag) { while (!*flag) {} }
"""


@pytest.fixture
def cupy():
    with emulated_cupy() as module:
        yield module


def kernel(name):
    import cupy

    return cupy.RawModule(code=SOURCE, options=OPTIONS).get_function(name)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("width", [8, 32])
def test_shuffles(cupy, dtype, width):
    values = np.random.default_rng(0).integers(-(2**62), 2**62, 64).astype(dtype)
    out = cupy.empty((4, 64), dtype)
    kernel(f"shuffle_{dtype}")((1,), (16, 4), (cupy.asarray(values), out, np.int32(width)))
    t = np.arange(64)
    sources = [
        t - t % width + 37 % width,
        np.where(t % width >= 3, t - 3, t),
        np.where(t % width + 3 < width, t + 3, t),
        np.where((t ^ 9) // width <= t // width, t ^ 9, t),
    ]
    assert_array_equal(out.get(), values[sources])


def test_votes(cupy):
    values = np.array([[0] * 32, np.arange(32) % 3, [7] * 32], np.int32)
    out = cupy.empty((5, 3, 32), np.uint32)
    kernel("vote")((1,), (96,), (cupy.asarray(values), out))
    ballot, any_, all_, match, block = out.get()
    bits = 1 << np.arange(32)
    assert ((values != 0) @ bits == ballot.T).all()
    assert (any_.T == [0, 1, 1]).all()
    assert (all_.T == [0, 0, 1]).all()
    assert_array_equal(match, (values[:, :, None] == values[:, None, :]) @ bits)
    assert (block == 2).all()


def test_arithmetic(cupy):
    out = cupy.empty(14, np.int64)
    kernel("arithmetic")((1,), (1,), (out, np.float32(1e30)))
    assert out.tolist() == [8, 0, 4, 32, 31, 63, 3, 3, 0x3F800000, -2, 2**63 - 1, 2**24, 1, 2]


@pytest.mark.parametrize("barrier", [True, False])
def test_a_missing_barrier_changes_the_result(cupy, barrier):
    out = cupy.empty((3, 64), np.int32)
    kernel("reverse")((3,), (64,), (out, np.bool_(barrier)))
    assert (out.get() == np.arange(64)[::-1]).all() == barrier


def test_the_seed_sets_the_order_of_threads_and_blocks():
    def arrivals(seed):
        with emulated_cupy(seed) as cupy:
            out = cupy.empty((8, 1000), np.int32)
            kernel("arrival")((4, 2), (1000,), (cupy.zeros(1, np.int32), out))
            return out.get()

    first, second = arrivals(0), arrivals(1)
    assert_array_equal(np.sort(first, axis=None), np.arange(8000))
    assert_array_equal(first, arrivals(0))
    assert (first // 1000 != second // 1000).any()
    assert (first % 1000 != second % 1000).any()


def test_fresh_memory_is_poisoned(cupy):
    out = cupy.zeros((3, 2), np.int32)
    kernel("leftovers")((3,), (1,), (out,), shared_mem=4)
    assert (out < -(10**9)).all()
    assert (cupy.empty(3, np.int32) < -(10**9)).all()
    assert cupy.isnan(cupy.empty_like(cupy.zeros(3))).all()


def test_launches_from_several_host_threads(cupy):
    def run(_):
        out = cupy.zeros((50, 2), np.int32)
        kernel("leftovers")((50,), (1,), (out,), shared_mem=4)
        return bool((out < 0).all())

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(run, range(8)))


FAULTS = [
    r"__ballot_sync at kernel.cu:\d+ names lanes of warp 0 that have exited",
    "warp divergence",
    "32 threads exited before __syncthreads",
    "barrier divergence: __syncthreads at",
    "deadlock",
    "only the full mask",
    "write past the end of dynamic shared",
    "access past the end of dynamic shared",
    r"index out of bounds at kernel.cu:\d+",
    "shift count",
    "signed overflow",
    "division by zero",
    "misaligned",
    "out of the integer's range",
]


@pytest.mark.parametrize(("how", "message"), list(enumerate(FAULTS)))
def test_a_fault_ends_only_its_launch(cupy, how, message):
    out = cupy.zeros(64, np.int32)
    with pytest.raises(KernelFault, match=message):
        kernel("misbehave")((2,), (64,), (out, np.int32(how), np.int32(1)), shared_mem=4)
    kernel("reverse")((1,), (64,), (out, np.True_))
    assert_array_equal(out.get(), np.arange(64)[::-1])


def test_a_partial_warp_cannot_use_the_full_mask(cupy):
    with pytest.raises(KernelFault, match="beyond the block"):
        kernel("vote")((1,), (40,), (cupy.zeros(96, np.int32), cupy.zeros(480, np.uint32)))


def test_an_endless_loop_is_stopped():
    with emulated_cupy(launch_seconds=0.05) as cupy, pytest.raises(KernelFault, match="time limit"):
        kernel("spin")((1,), (1,), (cupy.zeros(1, np.int32),))


@pytest.mark.parametrize(
    ("size", "at", "message"),
    [(3, 3, "past the end of argument 0"), (3, -1, "before the start"), (0, 0, "at address")],
)
def test_writes_outside_an_array(cupy, size, at, message):
    computed = cupy.ones(size, np.float32) + 1
    with pytest.raises(KernelFault, match=message):
        kernel("put")((1,), (1,), (computed, np.int64(at), np.float32(1)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda out: {"grid": (0,)}, "empty"),
        (lambda out: {"grid": (2**31,)}, "beyond"),
        (lambda out: {"grid": (1, 65536)}, "beyond"),
        (lambda out: {"grid": 1}, "tuple"),
        (lambda out: {"block": (1025,)}, "beyond"),
        (lambda out: {"block": (43, 3)}, "over 128 threads"),
        (lambda out: {"shared_mem": 48 * 1024 + 1}, "48 KB"),
        (lambda out: {"args": (out, np.int64(0))}, "3 arguments"),
        (lambda out: {"args": (out, 0, np.float32(1))}, "NumPy int64 scalar"),
        (lambda out: {"args": (out, np.int32(0), np.float32(1))}, "NumPy int64 scalar"),
        (lambda out: {"args": (out, np.int64(0), out[0])}, "NumPy float32 scalar"),
        (lambda out: {"args": (out.get(), np.int64(0), np.float32(1))}, "device array"),
        (lambda out: {"args": (out.view("i4"), np.int64(0), np.float32(1))}, "array of float32"),
        (lambda out: {"args": (out[::2], np.int64(0), np.float32(1))}, "contiguous"),
    ],
)
def test_launch_checks(cupy, change, message):
    out = cupy.zeros(4, np.float32)
    launch = {"grid": (1,), "block": (128,), "args": (out[1:], np.int64(1), np.float32(5))}
    kernel("put")(**launch, shared_mem=48 * 1024)
    assert out.tolist() == [0, 0, 5, 0]
    with pytest.raises(LaunchError, match=message):
        kernel("put")(**launch | change(out))
    assert cupy.launches == ["put"]


def test_static_shared_memory_counts_towards_the_limit(cupy):
    with pytest.raises(LaunchError, match="256 static"):
        kernel("reverse")((1,), (64,), (cupy.zeros(64, "i4"), np.True_), shared_mem=48 * 1024)


def test_pointers_to_structs(cupy):
    def run(tasks, out):
        kernel("structs")((1,), (1,), (tasks, out, np.int32(len(tasks))))
        return out.tolist()

    tasks = cupy.arange(8, dtype=np.int32).reshape(2, 4)
    assert run(tasks, cupy.empty((2, 2), np.int32)) == [[0, 3], [4, 7]]
    assert run(tasks[:0], cupy.empty((0, 2), np.int32)) == []
    with pytest.raises(LaunchError, match="16 bytes"):
        run(tasks.reshape(4, 2), cupy.empty((4, 2), np.int32))
    with pytest.raises(LaunchError, match="aligned to 8"):
        run(tasks, cupy.empty(5, np.int32)[1:].reshape(2, 2))


def test_arrays_belong_to_a_device():
    with emulated_cupy(n_devices=2, free_bytes=123) as cupy:
        with cupy.cuda.Device(1) as device:
            out = cupy.zeros(1, np.float32)
        assert (out.device.id, cupy.cuda.runtime.getDevice(), device.mem_info[0]) == (1, 0, 123)
        assert cupy.asarray(out).device.id == 0
        with pytest.raises(NotImplementedError, match="non-contiguous"):
            cupy.asarray(cupy.broadcast_to(out, 2))
        with pytest.raises(ValueError, match="on device 1"):
            out.sum()
        with pytest.raises(LaunchError, match="on device 1"):
            kernel("put")((1,), (1,), (out, np.int64(0), np.float32(1)))
        with pytest.raises(RuntimeError, match="invalid device"):
            cupy.cuda.Device(2).synchronize()


@pytest.mark.parametrize(
    "expression",
    [
        "np.asarray(device)",
        "device + host",
        "host + device",
        "device == host",
        "device * [1, 2, 3]",
        "host[device]",
        "host.__setitem__(slice(None), device)",
        "device.__setitem__(slice(None), host)",
        "range(device[1])",
        "cupy.zeros(device[1])",
        "cupy.sum(host)",
        "cupy.sum([1, 2])",
        "cupy.concatenate([device, host])",
        "cupy.where(device > 0, host, 0)",
        "cupy.searchsorted(device, [1])",
        "cupy.bincount(device, weights=host)",
        "cupy.lexsort((device, device))",
        "cupy.asarray(['a'])",
        "cupy.zeros(1, 'i4,i4')",
        "device.astype(object)",
        "device.max(initial=0)",
        "device.flags.writeable",
        "cupy.argsort(device, kind='mergesort')",
        "cupy.maximum.accumulate(device)",
        "cupy.add.at(device.astype('u1'), device, 1)",
        "cupy.errstate",
    ],
)
def test_array_code_that_cupy_refuses(cupy, expression):
    scope = {"np": np, "cupy": cupy, "host": np.arange(3), "device": cupy.arange(3)}
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError, IndexError)):
        eval(expression, scope)


@pytest.mark.parametrize(
    "expression",
    [
        "a.sum()",
        "a[1, 2]",
        "a[a[:, 0] > 2, ::-1].T @ a[1:]",
        "a[[0, 2], None]",
        "np.float32(2) * a.astype('f4') - 1",
        "np.maximum(a, 3).argmax(axis=1)",
        "np.cumsum(a, axis=0)",
        "xp.count_nonzero(a)",
        "xp.unique(a % 3, return_counts=True)[1]",
        "xp.stack(list(a))",
        "xp.repeat(a, 2, axis=0)",
        "xp.where(a > 4, a, 0)",
        "xp.full(2, a.max())",
        "xp.einsum('ij,ij->i', a, a)",
        "xp.linalg.eigh(a @ a.T).eigenvalues",
        "xp.add.reduceat(a.ravel(), xp.arange(0, 12, 5))",
    ],
)
def test_array_code_agrees_with_numpy(cupy, expression):
    host = np.arange(12).reshape(3, 4)
    result = eval(expression, {"np": np, "xp": cupy, "a": cupy.asarray(host)})
    assert isinstance(result, cupy.ndarray)
    assert cupy.transfers.to_host == 0
    expected = eval(expression, {"np": np, "xp": np, "a": host})
    assert_array_equal(result.get(), np.asarray(expected), strict=True)


def test_views_share_memory_and_transfers_do_not(cupy):
    host = np.zeros((2, 3), order="F")
    device = cupy.asarray(host)
    assert cupy.asarray(device) is device
    device.T[0] += 1
    device[1, 2].fill(5)
    device.copy().fill(9)
    device.get().fill(9)
    assert not host.any()
    assert device.get(order="A").flags.f_contiguous
    assert pickle.loads(pickle.dumps(device)).tolist() == [[1, 0, 0], [1, 0, 5]]


def test_transfers_are_counted(cupy):
    device = cupy.asarray(np.zeros(10, np.int32))
    int(device.sum())
    device.get()
    assert vars(cupy.transfers) == {"to_device": 40, "to_host": 48, "downloads": 2}


def test_another_stream_may_read_only_what_is_complete(cupy):
    array = cupy.arange(3)
    written, other = cupy.cuda.get_current_stream().record(), cupy.cuda.Stream(non_blocking=True)
    with other, pytest.raises(StreamError, match="may still be writing"):
        array.get()
    written.synchronize()
    with other:
        assert array.tolist() == [0, 1, 2]


@pytest.mark.parametrize("mistake", ["changed", "freed"])
def test_a_pinned_buffer_must_outlast_its_copy(cupy, mistake):
    buffer = np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.uint8, 8)
    cupy.empty(4, np.uint8).set(buffer[:4])
    if mistake == "changed":
        buffer[0] += 1
    else:
        del buffer
    with pytest.raises(StreamError, match="changed or freed"):
        cupy.cuda.get_current_stream().synchronize()


def test_a_sort_without_room_fails_silently(cupy):
    keys, pool = cupy.asarray([2, 1]), cupy.get_default_memory_pool()
    pool.set_limit(size=pool.used_bytes() + 1)
    keys.sort()
    assert keys.tolist() == [2, 1]


def test_what_threads_share_across_a_barrier_is_not_restrict(cupy):
    code = """extern "C" __global__ void share(int* __restrict__ flags, int* __restrict__ out) {
        if (threadIdx.x == 0) flags[0] = 1;
        __syncthreads();
        out[threadIdx.x] = flags[0];
    }"""
    with pytest.raises(CompileException, match="reads __restrict__ flags"):
        cupy.RawModule(code=code).compile()
    cupy.RawModule(code=code.replace("__restrict__ flags", "flags")).compile()


def test_subnormal_floats_compare_as_zero(cupy):
    assert (cupy.asarray(np.float32([1e-40, 1e-30])) > 0).tolist() == [False, True]


def test_the_previous_module_is_restored():
    before = sys.modules.get("cupy")
    with emulated_cupy() as outer:
        with emulated_cupy() as inner:
            assert sys.modules["cupy"] is inner
        assert sys.modules["cupy"] is outer
    assert sys.modules.get("cupy") is before


def test_real_cupy_has_every_name_on_offer():
    def missing(ours, theirs):
        for name, member in vars(ours).items():
            if name.startswith("_") or name in ("transfers", "launches", "untouched"):
                continue
            if not hasattr(theirs, name):
                yield name
            elif isinstance(member, ModuleType) or name in (
                "ndarray",
                "Device",
                "Stream",
                "RawModule",
            ):
                yield from missing(member, getattr(theirs, name))

    real = pytest.importorskip("cupy")
    with emulated_cupy() as cupy:
        pass
    assert not list(missing(cupy, real))
    for name in names.FUNCTIONS - {"copyto"}:
        if inspect.isfunction(function := getattr(real, name)):
            assert not names.MISSING_KEYWORDS & inspect.signature(function).parameters.keys(), name


@pytest.mark.parametrize("call", ["atomicAdd(p, 1ll)", "min(*p, 1)", "uint32_t x"])
def test_both_compilers_refuse(cupy, call):
    source = f'extern "C" __global__ void f(long long* p) {{\n{call}; }}'
    with pytest.raises(CompileException, match=r"kernel\.cu:2"):
        cupy.RawModule(code=source).compile()
    pytest.importorskip("cuda.bindings.nvrtc")
    with pytest.raises(CompileException, match=r"kernel\.cu\(2\)"):
        compile_for(source, (), 75)


def test_nvrtc_accepts_the_kernels_above():
    pytest.importorskip("cuda.bindings.nvrtc")
    assert compile_for(SOURCE, OPTIONS, "sm_75").startswith(b"\x7fELF")
