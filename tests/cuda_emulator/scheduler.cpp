// Runs a grid one block at a time, with a fiber for each thread that has to wait for another.
#include "scheduler.h"

#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <vector>

uint3 threadIdx, blockIdx, blockDim, gridDim;
thread_local int (*emu_dynamic_shared)[];
int emu::lane;

namespace {

using emu::fail;
using emu::Site;
using u64 = unsigned long long;

constexpr int MAX_THREADS = 1024, POISON = 0xA5;
constexpr size_t STACK_BYTES = 256 << 10, SHARED_BYTES = 64 << 10, FENCE_BYTES = 1 << 20;

struct Fiber { jmp_buf resume; char* stack; };
struct Thread { uint3 index; Fiber* fiber; };
struct Meeting { Site site; int waiting, exited; };
// Early lanes write their next value while late ones still read this one: hence two buffers.
struct Warp : Meeting { int round; u64 values[2][32]; };

Fiber fibers[MAX_THREADS], *idle[MAX_THREADS];
int n_fibers, n_idle;

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / 32];
Meeting block;
int n_threads, n_warps, current, votes, final_votes;

// A stack, not a queue: one warp then runs as far ahead as it can, which exposes missing barriers.
int ready[MAX_THREADS], n_ready;
std::vector<u64> blocks_left;
u64 random_state;

const emu::Kernel* kernel;
void** arguments;
char *static_shared, *dynamic_begin, *dynamic_end, *shared_fence;
size_t static_bytes;

jmp_buf host;
char message[512];

template <class T>
void shuffle(T* items, size_t n) {
    for (; n > 1; --n) {
        random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
        std::swap(items[n - 1], items[(random_state >> 32) * n >> 32]);
    }
}

char* fenced_memory(size_t bytes) {
    size_t total = bytes + 2 * FENCE_BYTES;
    void* all = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char* usable = (char*)all + FENCE_BYTES;
    if (all == MAP_FAILED || mprotect(usable, bytes, PROT_READ | PROT_WRITE)) fail("out of memory");
    return usable;
}

void wake_warp(int warp) {
    int n = std::min(32, n_threads - 32 * warp);
    std::iota(ready + n_ready, ready + n_ready + n, 32 * warp);
    shuffle(ready + n_ready, n);
    n_ready += n;
}

void wake_block() {
    int order[MAX_THREADS / 32];
    std::iota(order, order + n_warps, 0);
    shuffle(order, n_warps);
    for (int i = 0; i < n_warps; ++i) wake_warp(order[i]);
}

void start_block() {
    u64 index = blocks_left.back();
    blocks_left.pop_back();
    blockIdx = {unsigned(index % gridDim.x), unsigned(index / gridDim.x % gridDim.y),
                unsigned(index / gridDim.x / gridDim.y)};
    if (static_shared) memset(static_shared, POISON, static_bytes);
    memset(dynamic_begin, POISON, shared_fence - dynamic_begin);
    block = {};
    votes = 0;
    for (int w = 0; w < n_warps; ++w) warps[w].waiting = warps[w].exited = 0;
    for (int t = 0; t < n_threads; ++t) threads[t].fiber = nullptr;
    wake_block();
}

[[noreturn]] void report_stall() {
    for (int w = 0; w < n_warps; ++w) {
        const Warp& warp = warps[w];
        if (!warp.waiting) continue;
        if (warp.exited) fail("%s names lanes of warp %d that have exited", warp.site.text, w);
        if (32 * (w + 1) > n_threads) fail("%s names lanes beyond the block", warp.site.text);
        fail("deadlock: warp %d waits at both %s and %s", w, warp.site.text, block.site.text);
    }
    fail("barrier divergence: %d threads exited before %s", block.exited, block.site.text);
}

// Makes the next thread current, or returns null once the grid is done.
Thread* advance() {
    if (!n_ready) {
        if (block.exited < n_threads) report_stall();
        for (char* slack = dynamic_end; slack < shared_fence; ++slack)
            if (*slack != char(POISON)) fail("write past the end of dynamic shared memory");
        if (blocks_left.empty()) return nullptr;
        start_block();
    }
    current = ready[--n_ready];
    threadIdx = threads[current].index;
    emu::lane = current % 32;
    return &threads[current];
}

void work();

[[noreturn]] void resume(Thread* thread) {
    if (!thread) _longjmp(host, 1);
    if (!thread->fiber && n_idle) thread->fiber = idle[--n_idle];
    if (thread->fiber) _longjmp(thread->fiber->resume, 1);

    // ucontext costs a system call per switch, so it only serves to get onto a new stack.
    Fiber* fiber = thread->fiber = &fibers[n_fibers++];
    if (!fiber->stack) fiber->stack = fenced_memory(STACK_BYTES);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber->stack;
    // Staggered, or the tops of all stacks would compete for the same cache sets.
    context.uc_stack.ss_size = STACK_BYTES - n_fibers % 64 * 576;
    makecontext(&context, work, 0);
    setcontext(&context);
    __builtin_unreachable();
}

// A thread that ends hands its fiber to one not yet begun, so plain kernels never switch.
void work() {
    Fiber* const self = threads[current].fiber;
    for (;;) {
        kernel->call(arguments);
        ++block.exited;
        ++warps[current / 32].exited;
        Thread* next = advance();
        if (next && !next->fiber) {
            next->fiber = self;
            continue;
        }
        idle[n_idle++] = self;
        if (!_setjmp(self->resume)) resume(next);
    }
}

void yield() {
    if (!_setjmp(threads[current].fiber->resume)) resume(advance());
}

bool is_last_to_arrive(Meeting& meeting, Site site, int expected, const char* scope) {
    if (meeting.waiting && meeting.site.counter != site.counter)
        fail("%s divergence: %s meets %s", scope, site.text, meeting.site.text);
    meeting.site = site;
    if (++meeting.waiting < expected) return false;
    meeting.waiting = 0;
    return true;
}

// __shared__ compiles to thread_local, so the module's TLS segment is all its static shared memory.
int find_static_shared(dl_phdr_info* module, size_t, void*) {
    const ElfW(Phdr)* tls = nullptr;
    bool holds_kernel = false;
    for (auto* part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; ++part) {
        if (part->p_type == PT_TLS) tls = part;
        if (part->p_type == PT_LOAD)
            holds_kernel |= size_t(kernel) - module->dlpi_addr - part->p_vaddr < part->p_memsz;
    }
    if (holds_kernel) {
        static_shared = (char*)module->dlpi_tls_data;
        static_bytes = tls ? tls->p_memsz : 0;
    }
    return holds_kernel;
}

void on_signal(int number, siginfo_t* info, void*) {
    if (number == SIGVTALRM) fail("still running at the time limit");
    if (size_t((char*)info->si_addr - shared_fence) < FENCE_BYTES)
        fail("access past the end of dynamic shared memory");
    fail("%s at address %p", strsignal(number), info->si_addr);
}

// Turns faults and endless loops into failures for as long as it lives.
class Traps {
    static constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGVTALRM};
    static constexpr size_t N_SIGNALS = std::size(SIGNALS);
    struct sigaction old_actions[N_SIGNALS];
    stack_t old_stack;
    timer_t timer;

public:
    explicit Traps(double seconds) {
        static char memory[1 << 17];
        stack_t stack = {memory, 0, sizeof memory};
        sigaltstack(&stack, &old_stack);
        struct sigaction action = {};
        action.sa_sigaction = on_signal;
        action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
        for (size_t i = 0; i < N_SIGNALS; ++i) sigaction(SIGNALS[i], &action, old_actions + i);

        sigevent event = {};
        event.sigev_notify = SIGEV_THREAD_ID;
        event.sigev_signo = SIGVTALRM;
        event._sigev_un._tid = gettid();
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        itimerspec limit = {{}, {time_t(seconds), long((seconds - time_t(seconds)) * 1e9)}};
        timer_settime(timer, 0, &limit, nullptr);
    }
    ~Traps() {
        timer_delete(timer);
        for (size_t i = 0; i < N_SIGNALS; ++i) sigaction(SIGNALS[i], old_actions + i, nullptr);
        sigaltstack(&old_stack, nullptr);
    }
};

[[noreturn]] void run_grid(int shared_bytes) {
    n_threads = blockDim.x * blockDim.y * blockDim.z;
    n_warps = (n_threads + 31) / 32;
    for (unsigned t = 0; t < unsigned(n_threads); ++t)
        threads[t].index = {t % blockDim.x, t / blockDim.x % blockDim.y,
                            t / blockDim.x / blockDim.y};

    if (!shared_fence) shared_fence = fenced_memory(SHARED_BYTES) + SHARED_BYTES;
    dynamic_begin = shared_fence - (shared_bytes + 15) / 16 * 16;
    dynamic_end = dynamic_begin + shared_bytes;
    emu_dynamic_shared = (int(*)[])dynamic_begin;
    dl_iterate_phdr(find_static_shared, nullptr);

    blocks_left.resize(u64(gridDim.x) * gridDim.y * gridDim.z);
    std::iota(blocks_left.begin(), blocks_left.end(), 0ull);
    shuffle(blocks_left.data(), blocks_left.size());
    start_block();
    resume(advance());
}

}  // namespace

void emu::fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    int n = vsnprintf(message, sizeof message / 2, format, values);
    va_end(values);
    snprintf(message + std::min<int>(n, sizeof message / 2 - 1), sizeof message / 2,
             " (block %u,%u, thread %u,%u)", blockIdx.x, blockIdx.y, threadIdx.x, threadIdx.y);
    n_fibers = n_idle = n_ready = 0;  // The fibers are stuck mid-kernel: start them afresh.
    _longjmp(host, 1);
}

int emu::meet_block(Site site, bool predicate) {
    votes += predicate;
    if (is_last_to_arrive(block, site, n_threads, "barrier")) {
        final_votes = votes;
        votes = 0;
        wake_block();
    }
    yield();
    return final_votes;
}

const u64* emu::meet_warp(Site site, unsigned mask, u64 value) {
    if (mask != ~0u) fail("%s: only the full mask is emulated, not %#x", site.text, mask);
    Warp& warp = warps[current / 32];
    u64* values = warp.values[warp.round];
    values[lane] = value;
    if (is_last_to_arrive(warp, site, 32, "warp")) {
        warp.round ^= 1;
        wake_warp(current / 32);
    }
    yield();
    return values;
}

// Returns what went wrong, or an empty string.
extern "C" const char* launch(const emu::Kernel* entry, void** values, const uint3* grid_and_block,
                              int shared_bytes, u64 seed, double seconds) {
    kernel = entry;
    arguments = values;
    gridDim = grid_and_block[0];
    blockDim = grid_and_block[1];
    random_state = seed;
    message[0] = 0;
    Traps traps(seconds);
    if (!_setjmp(host)) run_grid(shared_bytes);
    return message;
}

// g++'s sanitizer calls these. Its own library would end the process instead of the launch.
struct Location { const char* file; unsigned line; };
#define ON_UNDEFINED(check, text)                           \
    extern "C" void __ubsan_handle_##check(Location* at) { \
        fail(text " at %s:%u", at->file, at->line);         \
    }
ON_UNDEFINED(out_of_bounds, "array index out of bounds")
ON_UNDEFINED(shift_out_of_bounds, "shift count out of range")
ON_UNDEFINED(type_mismatch_v1, "misaligned access")
ON_UNDEFINED(add_overflow, "signed overflow")
ON_UNDEFINED(sub_overflow, "signed overflow")
ON_UNDEFINED(mul_overflow, "signed overflow")
ON_UNDEFINED(negate_overflow, "signed overflow")
ON_UNDEFINED(divrem_overflow, "integer division by zero")
ON_UNDEFINED(float_cast_overflow, "float out of the integer's range")
